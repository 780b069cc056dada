"""The file beside a sink's target that holds what is committed to it.

It is a journal of JSON lines: a snapshot, then one line of changes for each commit. A commit so
costs the same however many positions there are. A torn last line is a commit that did not happen.
"""

import os
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

import orjson

from ..config.errors import Halt
from ..state.files import sync_path

FORMAT = 1
PARTITION_DEPTH = 4

P = TypeVar("P", bound=PurePath)


def sidecar_of(target: P) -> P:
    return target.with_name(f".{target.name}.headrace")


class Journal:
    """Named tables of keys and values. Setting a key to None removes it."""

    def __init__(self, name: str, content: bytes | None) -> None:
        self._tables: dict[str, dict[str, Any]] = {}
        if content is not None:
            self._load(name, content)

    def _load(self, name: str, journal: bytes) -> None:
        lines = journal.removesuffix(b"\n").split(b"\n")
        for number, line in enumerate(lines, 1):
            may_be_torn = 1 < number == len(lines)  # the snapshot is renamed into place whole
            if may_be_torn and not journal.endswith(b"\n"):
                return
            try:
                changes = orjson.loads(line)
                if (found := changes.pop("format", FORMAT)) > FORMAT:
                    raise Halt(
                        f"{name} has format {found}, from a newer Headrace; this one reads {FORMAT}"
                    )
                self._apply(changes)
            except (orjson.JSONDecodeError, AttributeError, TypeError):
                if not may_be_torn:
                    raise Halt(
                        f"{name} is damaged at line {number}; restore it from a backup"
                    ) from None

    def __getitem__(self, table: str) -> dict[str, Any]:
        return self._tables.setdefault(table, {})

    def _apply(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        for table, entries in changes.items():
            for key, value in entries.items():
                if value is None:
                    self[table].pop(key, None)
                else:
                    self[table][key] = value

    @property
    def dialect(self) -> "Dialect | None":
        stored = self._tables.get("dialect", {})
        if not stored.keys() >= {*_DIALECT_KEYS}:
            return None
        return Dialect(*(stored[key] for key in _DIALECT_KEYS))


def snapshot_of(tables: Mapping[str, Mapping[str, Any]]) -> bytes:
    return orjson.dumps({"format": FORMAT, **tables}) + b"\n"


class Sidecar(Journal):
    def __init__(self, target: Path) -> None:
        self.path = sidecar_of(target)
        self._room = 0
        """How much more may be appended before it is written afresh."""
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            content = None
        super().__init__(str(self.path), content)

    def update(self, **changes: Mapping[str, Any]) -> None:
        """Make changes together and durably. After an error, this object must not be used."""
        self._apply(changes)
        line = orjson.dumps(changes) + b"\n"
        self._room -= len(line)
        if self._room >= 0:
            _write(self.path, "ab", line)
            return
        snapshot = snapshot_of(self._tables)
        staging = self.path.with_suffix(".headrace-new")
        _write(staging, "wb", snapshot)
        staging.replace(self.path)
        sync_path(self.path.parent)
        self._room = len(snapshot) + (64 << 10)


def _write(path: Path, mode: str, data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fdatasync(file.fileno())


class Dialect(NamedTuple):
    """What a reader must know of how a target is written."""

    separator: str
    null_marker: str
    guarded: bool
    header: bool
    mode: str

    def stored(self) -> dict[str, Any]:
        return dict(zip(_DIALECT_KEYS, self, strict=True))


_DIALECT_KEYS = ("separator", "nullMarker", "guarded", "header", "mode")


def segment_name(target: PurePath, number: int, unique: bool = False) -> str:
    """A `unique` name is one that no other writer will choose."""
    stem, dot, suffixes = target.name.partition(".")
    token = f"-{secrets.token_hex(8)}" if unique else ""
    return f"{stem}-{number:06}{token}{dot}{suffixes}"


def targets_of(path: P) -> Iterator[P]:
    """Those that a file of this name could be a segment of, the nearest first."""
    if segment := re.fullmatch(r"([^.]*?)-\d{6,}(?:-[0-9a-f]{16})?(\..*|)", path.name):
        name = segment[1] + segment[2]
        if name.strip("."):
            yield from (folder / name for folder in path.parents[: PARTITION_DEPTH + 1])


def dialect_of(path: Path) -> Dialect | None:
    """How we wrote this file or segment, if we did."""
    if own := _stored_dialect(path):
        return own
    dialects = map(_stored_dialect, targets_of(path))
    return next((each for each in dialects if each and each.mode == "segments"), None)


def _stored_dialect(target: Path) -> Dialect | None:
    return Sidecar(target).dialect if os.path.exists(sidecar_of(target)) else None
