"""The files that SQL may read and write."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from ...config.duckdb import DuckDbFile
from ...config.settings import Settings
from ...engine.contracts import Context

OUT_OF_REACH = (
    "SQL can reach the task's working directory, allowedPaths in headrace.yaml, and the folders "
    "and files that the project already has, other than its flows, code, settings and state"
)
THE_PROJECTS_OWN = ("flows", "headrace.yaml", "headrace.yml")


class Reach(NamedTuple):
    root: Path | None = None
    allowed: tuple[Path, ...] = ()
    state: Path | None = None
    area: Path | None = None
    """A task's working directory."""

    @classmethod
    def of(cls, root: Path, settings: Settings, state: Path) -> Self:
        allowed = tuple(each.resolve() for each in settings.allowed_paths)
        return cls(root.resolve(), allowed, state.resolve())

    @classmethod
    def of_flow(cls, context: Context) -> Self:
        return cls.of(context.root, context.settings, context.store.folder)

    def covers(self, other: "Reach") -> bool:
        return other in (self, self._replace(area=None), Reach())

    def holds(self, path: Path) -> bool:
        """Whether a file task could write there."""
        real = path.resolve()
        if ".headrace" in real.parts or (self.state and real.is_relative_to(self.state)):
            return False
        return any(top and real.is_relative_to(top) for top in (self.root, *self.allowed))

    def paths(self) -> list[Path]:
        """DuckDB can allow a folder, but not leave out a part of one."""
        tops = [top for top in (self.root, *self.allowed) if top]
        return [path for top in tops for path in self._open(top)] + [*filter(None, [self.area])]

    def _open(self, folder: Path) -> Iterator[Path]:
        if not any(each and each.is_relative_to(folder) for each in (self.root, self.state)):
            yield folder
            return
        for name in os.listdir(folder) if folder.is_dir() else ():
            path = folder / name
            is_code = name in THE_PROJECTS_OWN or name.startswith(".") or name.endswith(".py")
            is_plain = name.isprintable() and not path.is_symlink()
            if is_plain and self.holds(path) and not (folder == self.root and is_code):
                yield from self._open(path)

    def locate(self, name: str) -> str:
        """A relative path starts at the working directory, unless only the project has its
        start."""
        first = name.removeprefix("./").partition("/")[0]
        folders = [each for each in (self.area, self.root) if each]
        found = (folder for folder in folders if glob.glob(first, root_dir=folder))
        return os.path.join(next(found, folders[0]), name)


class FileInReach(DuckDbFile):
    """A connection, as a running flow uses it. A bare one reaches no other file."""

    reach: Reach

    @classmethod
    def of(cls, file: DuckDbFile, reach: Reach) -> "FileInReach":
        return cls.model_construct(url=file.url, memory=file.memory, reach=reach)
