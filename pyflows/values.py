"""Return values, stored so that they come back the same.

One that JSON holds exactly is the output `value`. Any other is in a file, whose URI is the output
`pickle`; `value` is then only its likeness, for people and for built-in tasks.
"""

import io
import json
import math
import pickle
import re
import struct
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ..config.errors import Failure
from .runtime import find

MAX_SHOWN_BYTES = 256 << 10
MAX_DEPTH = 32
MAX_ITEMS = 1_000_000
SHORTEST_SECRET = 6
_OFFSET = struct.Struct("<Q")


class Packed(NamedTuple):
    shown: bytes | None
    """As JSON."""
    in_file: bool


def pack(value: Any, path: str, secrets: Mapping[str, str]) -> Packed:
    data = _dumps(value, secrets)
    shown = _likeness(value) if len(data) <= MAX_SHOWN_BYTES else None
    if shown is not None and _is_json(value):
        return Packed(shown, False)
    _write(path, [data])
    return Packed(shown, True)


def unpack(path: Path) -> Any:
    with path.open("rb") as file:
        return _Unpickler(file).load()


def pack_items(items: Sequence[Any], path: str, secrets: Mapping[str, str]) -> Packed:
    """With their offsets first, so that each call of a mapped task reads only its own."""
    if len(items) > MAX_ITEMS:
        raise Failure(f"a task can be mapped over {MAX_ITEMS:,} items, not {len(items):,}")
    parts = [_dumps(item, secrets) for item in items]
    offsets, at = [], _OFFSET.size * len(parts)
    for part in parts:
        offsets.append(_OFFSET.pack(at))
        at += len(part)
    _write(path, offsets + parts)
    return Packed(json.dumps([*range(len(items))]).encode(), True)


def unpack_item(path: Path, index: int) -> Any:
    with path.open("rb") as file:
        file.seek(_OFFSET.size * index)
        file.seek(*_OFFSET.unpack(file.read(_OFFSET.size)))
        return _Unpickler(file).load()


def _write(path: str, parts: list[bytes]) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.writelines(parts)


def _dumps(value: Any, secrets: Mapping[str, str]) -> bytes:
    try:
        data = pickle.dumps(value, 5)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise Failure(f"its return value cannot be stored: {error}") from None
    held = {
        text: name
        for name, text in secrets.items()
        if len(text) >= SHORTEST_SECRET and text.encode(errors="surrogatepass") in data
    }
    if not held:
        return data
    _Sealer(sealed := io.BytesIO(), held).dump(value)
    return sealed.getvalue()


class _Sealer(pickle.Pickler):
    """Stores a text that has secrets in it as its other parts, with their names between."""

    def __init__(self, file: io.BytesIO, names: dict[str, str]) -> None:
        super().__init__(file, 5)
        self._names = names
        self._secret = re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len)[::-1]))})")

    def persistent_id(self, value: Any) -> list[bytes] | None:
        if type(value) is not str or len(parts := self._secret.split(value)) == 1:
            return None
        parts[1::2] = [self._names[secret] for secret in parts[1::2]]
        return [part.encode(errors="surrogatepass") for part in parts]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stored: list[bytes]) -> str:
        parts = [part.decode(errors="surrogatepass") for part in stored]
        parts[1::2] = map(find, parts[1::2])
        return "".join(parts)


def _is_json(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if kind is dict:
        return all(type(key) is str for key in value) and _is_json([*value.values()], depth)
    if kind is list:
        return depth < MAX_DEPTH and all(_is_json(item, depth + 1) for item in value)
    if kind is float:
        return math.isfinite(value)
    return value is None or kind in (str, bool) or (kind is int and abs(value) < 2**63)


def _likeness(value: Any) -> bytes | None:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
        return text.encode()
    except (TypeError, ValueError, RecursionError):
        return None


def _as_text(value: Any) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | PurePath):
        return format(value, "f" if isinstance(value, Decimal) else "")
    raise TypeError
