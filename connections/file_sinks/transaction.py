"""A transaction on a target's files.

Rows are appended and synced, and then the sidecar takes the new lengths, the positions and the
renames to make, in one line. Whatever a crash leaves beyond that is cut off on the next start.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...config.errors import Halt
from ...formats.sidecar import Sidecar, segment_name
from ...state.files import sync_path
from .encoding import Encoded, Encoding
from .parts import Folder, Part

WHOLE = ""
"""The partition of a target that has none."""


class Transaction:
    """Making one returns the files to their last commit. After a commit, it begins the next."""

    def __init__(self, folder: Folder, encoding: Encoding) -> None:
        self._folder, self._encoding = folder, encoding
        self.sidecar = Sidecar(folder.target)
        self.parts = {key: Part(**fields) for key, fields in self.sidecar["parts"].items()}
        """The open ones, by partition."""
        self._unsynced: dict[str, Part] = {}
        self._renames: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        self._superseded: list[str] = []
        self._memory: dict[str, Any] = {}
        self._make_renames()
        self._cut_back()

    def _cut_back(self) -> None:
        folder = self._folder
        committed = {part.name for part in self.parts.values()}
        for path in folder.hidden_files():
            if path.name not in committed:
                path.unlink()
        for part in self.parts.values():
            path = folder.path / part.name
            if path == folder.target and not (self.writing and path.exists()):
                continue  # nothing of ours is beyond its length, and a person may have changed it
            if (excess := folder.excess(part)) is None:
                remedy = "move it away" if path == folder.target else "restore it from a backup"
                raise Halt(f"{path} was changed while rows were being written to it; {remedy}")
            if excess:
                os.truncate(path, part.length)

    @property
    def writing(self) -> bool:
        """Whether bytes beyond the target's committed length would be ours."""
        return bool(self.sidecar["target"].get("writing"))

    def start_writing(self, part: Part | None) -> None:
        """Note durably where the target ends, before appending to it."""
        self.parts = {WHOLE: part} if part else {}
        self.sidecar.update(parts={WHOLE: part and asdict(part)}, target={"writing": True})

    def stop_writing(self) -> None:
        if self.writing:
            self.sidecar.update(target={"writing": None})

    def open(self, key: str, columns: list[str]) -> Part:
        """A partition's part, with these columns. The ones that it has must come first."""
        part = self.parts.get(key)
        if part is None:
            part = self._encoding.create(self._folder, columns)
        elif part.columns != columns:
            part = self._succeed(part, self._encoding.widened(self._folder, part, columns))
        self.parts[key] = self._unsynced[part.name] = part
        return part

    def _succeed(self, old: Part, new: Part) -> Part:
        if new is not old:
            self._unsynced.pop(old.name, None)
            self._unsynced[new.name] = new
            if old.name != self._folder.target.name:
                self._superseded.append(old.name)
        return new

    def append(self, key: str, encoded: Encoded) -> Part:
        part = self.open(key, encoded.columns_so_far)
        self._folder.append(part, encoded.data, encoded.size)
        part.rows += len(encoded)
        return part

    def _seal(self, parts: Sequence[Part], columns: list[str]) -> list[Part]:
        memory = self.sidecar["types"] | self._memory
        sealed, changes = self._encoding.sealed(self._folder, parts, columns, memory)
        self._memory |= changes
        return list(map(self._succeed, parts, sealed))

    def publish_as_target(self, part: Part, columns: list[str]) -> None:
        target = self._folder.target
        if part.name != target.name:
            (part,) = self._seal([part], columns)
            with suppress(FileNotFoundError):
                shutil.copymode(target, self._folder.path / part.name)
            self._renames[part.name] = os.path.join(self._folder.outbox, target.name)

    def publish_as_segments(self, parts: Mapping[str, Part], columns: list[str]) -> None:
        """These are no longer among the open parts."""
        for key, part in zip(parts, self._seal(list(parts.values()), columns), strict=True):
            self._renames[part.name] = self._next_name(key)

    def _next_name(self, key: str) -> str:
        """One that no file has, even if the sidecar was lost."""
        folder = self._folder
        number = self._numbers.get(key, self.sidecar["numbers"].get(key, 0)) + 1
        while (folder.path / key / segment_name(folder.target, number)).exists():
            number += 1
        self._numbers[key] = number
        name = segment_name(folder.target, number, unique=bool(folder.outbox))
        return os.path.join(folder.outbox, key, name)

    def commit(self, **tables: Mapping[str, Any]) -> bool:
        """Together with these changes to the sidecar. True if a file appeared."""
        folder, stored = self._folder, self.sidecar["parts"]
        for part in self._unsynced.values():
            folder.sync(part)
        if self._unsynced.keys() - {fields["name"] for fields in stored.values()}:
            sync_path(folder.path)
        parts: dict[str, Any] = dict.fromkeys(stored.keys() - self.parts.keys())
        for key, part in self.parts.items():
            if part.name in self._unsynced:
                part.name = self._renames.get(part.name, part.name)
                parts[key] = asdict(part)
        renames = dict.fromkeys(self.sidecar["renames"]) | self._renames
        if self._memory:
            tables["types"] = self._memory
        self.sidecar.update(parts=parts, renames=renames, numbers=self._numbers, **tables)
        self._make_renames()
        for name in self._superseded:
            (folder.path / name).unlink()
        published, self._memory = bool(self._renames), {}
        self._unsynced, self._renames, self._numbers, self._superseded = {}, {}, {}, []
        return published

    def _make_renames(self) -> None:
        """Hidden names never repeat, so doing this twice is safe."""
        base = self._folder.path
        changed: set[Path] = set()
        for hidden, name in self.sidecar["renames"].items():
            if (base / hidden).exists():
                (base / name).parent.mkdir(parents=True, exist_ok=True)
                (base / hidden).replace(base / name)
                changed.update(each for each in (base / name).parents if each.is_relative_to(base))
        for each in changed:
            sync_path(each)
