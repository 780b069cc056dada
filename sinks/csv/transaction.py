"""A transaction on CSV files.

Rows are appended and synced, and then the sidecar takes the new lengths, the positions and the
renames to make, in one line. Whatever a crash leaves beyond that is cut off on the next start.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...config.errors import Halt
from ...formats.csv_encode import Lines
from ...formats.sidecar import Sidecar, segment_name, sync_folder
from .parts import Folder, Part

WHOLE = ""
"""The partition of a target that has none."""


class Transaction:
    """Making one returns the files to their last commit. After a commit, it begins the next."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.sidecar = Sidecar(folder.target)
        self.parts = {key: Part(**fields) for key, fields in self.sidecar["parts"].items()}
        """The open ones, by partition."""
        self._unsynced: dict[str, Part] = {}
        self._renames: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        self._superseded: list[str] = []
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
            part = self._folder.create(columns)
        elif part.columns != columns:
            self._unsynced.pop(part.name, None)
            if part.name != self._folder.target.name:
                self._superseded.append(part.name)
            part = self._folder.widened(part, columns)
        self.parts[key] = self._unsynced[part.name] = part
        return part

    def append(self, key: str, lines: Lines) -> Part:
        part = self.open(key, lines.columns_so_far)
        self._folder.append(part, lines.data)
        part.rows += len(lines)
        return part

    def publish_as_target(self, part: Part) -> None:
        target = self._folder.target
        if part.name != target.name:
            with suppress(FileNotFoundError):
                shutil.copymode(target, self._folder.path / part.name)
            self._renames[part.name] = target.name

    def publish_as_segment(self, key: str) -> None:
        """Under a name that no file has, even if the sidecar was lost."""
        number = self._numbers.get(key, self.sidecar["numbers"].get(key, 0)) + 1
        while (self._folder.path / key / segment_name(self._folder.target, number)).exists():
            number += 1
        self._numbers[key] = number
        name = os.path.join(key, segment_name(self._folder.target, number))
        self._renames[self.parts.pop(key).name] = name

    def commit(self, **tables: Mapping[str, Any]) -> None:
        """Together with these changes to the sidecar."""
        folder, stored = self._folder, self.sidecar["parts"]
        for part in self._unsynced.values():
            folder.sync(part)
        if self._unsynced.keys() - {fields["name"] for fields in stored.values()}:
            sync_folder(folder.path)
        parts: dict[str, Any] = dict.fromkeys(stored.keys() - self.parts.keys())
        for key, part in self.parts.items():
            if part.name in self._unsynced:
                part.name = self._renames.get(part.name, part.name)
                parts[key] = asdict(part)
        renames = dict.fromkeys(self.sidecar["renames"]) | self._renames
        self.sidecar.update(parts=parts, renames=renames, numbers=self._numbers, **tables)
        self._make_renames()
        for name in self._superseded:
            (folder.path / name).unlink()
        self._unsynced, self._renames, self._numbers, self._superseded = {}, {}, {}, []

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
            sync_folder(each)
