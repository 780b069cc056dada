"""The bytes of given messages and files."""

from pathlib import Path
from typing import Any

from ...config import pretence
from ...config.expressions import as_text, to_json
from ...config.settings import SETTINGS_FILE
from ...state.files import Files
from .given import GivenMessage, Misfit

MAX_SAMPLE_BYTES = 16 << 20
OPERATIONS = {"insert": "c", "update": "u", "delete": "d", "snapshot": "r", "truncate": "t"}
GIVEN = "0"
"""In place of the id of the run that made a file."""


def read_sample(root: Path, name: str) -> bytes:
    """Only the project's plain files can be named, since a dry run shows what they hold."""
    try:
        path = (root / name).resolve()
        parts = path.relative_to(root).parts
    except (ValueError, OSError):
        raise Misfit(f"{name!r} is outside the project, where paths start") from None
    if parts == (SETTINGS_FILE,) or any(part.startswith(".") for part in parts):
        raise Misfit(f"{name} cannot be a sample: it is hidden, or holds settings")
    if not path.is_file():
        raise Misfit(f"there is no file {name} in the project, where paths start")
    if path.stat().st_size > MAX_SAMPLE_BYTES:
        raise Misfit(f"{name} is larger than the {MAX_SAMPLE_BYTES >> 20} MiB of a sample")
    return path.read_bytes()


def content_of(message: GivenMessage, root: Path, encoding: str | None) -> bytes | None:
    """None for a tombstone."""
    if message.change:
        return to_json(_change_event(message))
    if message.file is not None:
        return read_sample(root, message.file)
    if message.text is None:
        return None if message.value is None else to_json(message.value)
    try:
        return message.text.encode(encoding or "utf-8")
    except UnicodeEncodeError:
        raise Misfit(f"the text has a character that {encoding} lacks") from None


def _change_event(message: GivenMessage) -> dict[str, Any]:
    moment = round((message.time or pretence.now()).timestamp() * 1000)
    is_delete = message.change == "delete"
    return {
        "op": OPERATIONS[str(message.change)],
        "before": (message.value or message.key) if is_delete else None,
        "after": None if is_delete else message.value,
        "source": {"connector": "trial", "ts_ms": moment},
        "ts_ms": moment,
    }


def with_files(value: Any, root: Path, files: Files) -> Any:
    """Each `{$file: …}`, `{$text: …}` and `{$rows: …}` becomes the URI of a stored file."""
    match value:
        case list():
            return [with_files(each, root, files) for each in value]
        case {"$file": str(name), **rest} if not rest:
            name, content = Path(name).name, read_sample(root, name)
        case {"$text": text, **rest} if not rest:
            name, content = "file", as_text(text).encode()
        case {"$rows": list(rows), **rest} if not rest:
            name, content = "rows.ion", b"".join(to_json(row) + b"\n" for row in rows)
        case dict():
            return {key: with_files(each, root, files) for key, each in value.items()}
        case _:
            return value
    stored = files.new(GIVEN, name)
    stored.path.write_bytes(content)
    return stored.uri
