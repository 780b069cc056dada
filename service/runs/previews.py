"""The start of a stored file, for a person to look at."""

import codecs
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal

from ...config.secrets import redact, without_secrets
from ...state.secrets import MAX_BYTES as MAX_SECRET_BYTES
from ..api.operation import Reply

TEXT_BYTES = 64 << 10
HEX_BYTES = 1024
CELL_CHARACTERS = 500
MOST_COLUMNS = 200
PRINTABLE = bytes(each if 32 <= each < 127 else ord(".") for each in range(256))


class FilePreview(Reply):
    name: str
    size: int
    """In bytes."""
    kind: Literal["rows", "text", "hex"]
    columns: list[str] = []
    """The first 200."""
    rows: list[list[str | None]] = []
    """Each value is spelled as in the file, and cut at 500 characters."""
    text: str = ""
    is_partial: bool
    """The file has more."""
    problem: str | None = None
    """Why a record is left out, or why the file is not shown as rows."""


def preview(path: Path, count: int, with_hex: bool) -> FilePreview:
    """It blocks. A hex dump could show a secret that is compressed, or in another encoding."""
    from ...formats.options import format_of_name

    problem = None
    with path.open("rb") as file:
        if format_of_name(path.name):
            found, problem = _as_rows(file, path, count)
            if found:
                return found
        file.seek(0)
        masked = without_secrets(file.read(TEXT_BYTES + MAX_SECRET_BYTES))  # before it is cut
    size, start = path.stat().st_size, masked[:TEXT_BYTES]
    is_whole = start == masked and size <= TEXT_BYTES + MAX_SECRET_BYTES
    shown = FilePreview(
        name=path.name, size=size, kind="hex", is_partial=size > HEX_BYTES, problem=problem
    )
    with suppress(UnicodeDecodeError):
        if b"\0" not in start:
            text, _ = codecs.utf_8_decode(start, "strict", is_whole)
            shown.kind, shown.text, shown.is_partial = "text", text, not is_whole
            return shown
    if with_hex:
        shown.text = "\n".join(_hex_line(start, at) for at in range(0, len(start[:HEX_BYTES]), 16))
    else:
        shown.problem = "only a full token may see the bytes of a file that is not text"
    return shown


def _hex_line(data: bytes, at: int) -> str:
    part = data[at : at + 16]
    return f"{at:08x}  {part.hex(' '):<47}  {part.translate(PRINTABLE).decode()}"


def _as_rows(file: IO[bytes], path: Path, count: int) -> tuple[FilePreview | None, str | None]:
    """By the reader that flows use. Without a preview, it may say why there is none."""
    from ...formats.options import ReadOptions
    from ..first_records import decoded, first_records

    whole, trouble = first_records(file, path, ReadOptions(), count + 1)
    problem = redact(str(trouble)) if trouble else None
    if not whole:
        return None, problem
    part, rows, faults = decoded(whole._replace(records=whole.records[:count]))
    if faults and not problem:
        problem = redact(f"line {part.lines[min(faults)]}: {faults[min(faults)].reason}")
    if not (columns := rows.present()):
        return None, problem
    names = [*columns][:MOST_COLUMNS]
    cells = ([*map(_cell, columns[name].as_text().to_pylist())] for name in names)
    found = FilePreview(
        name=path.name,
        size=path.stat().st_size,
        kind="rows",
        columns=[*map(redact, names)],
        rows=[*map(list, zip(*cells, strict=True))],
        is_partial=len(whole.records) > len(part.records) or len(columns) > len(names),
        problem=problem,
    )
    return found, None


def _cell(text: str | None) -> str | None:
    """Secrets are masked first, since half of one would not be found."""
    shown = text and redact(text)
    return f"{shown[:CELL_CHARACTERS]}…" if shown and len(shown) > CELL_CHARACTERS else shown
