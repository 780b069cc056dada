"""A file that people edit both through the service and on disk, without losing either's edit."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from threading import Lock
from typing import NamedTuple

from ..config.errors import Halt, Invalid
from ..state.files import sync_path
from .api.operation import Conflict, NotFound
from .masking import Masks

MAX_BYTES = 512 << 10

_changing = Lock()


class Content(NamedTuple):
    text: str
    """With its secrets."""
    version: str


def text_of(path: Path, name: str) -> str:
    """With its own line ends, and its byte order mark if it has one."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Invalid(f"{name}:1: the file is larger than {MAX_BYTES >> 10} KiB")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{name}:1: this is not UTF-8 text") from None


class Editable:
    """Its methods block. Each change names the version that it expects, or None for no file."""

    def __init__(self, path: Path, name: str, masks: Masks) -> None:
        self.path, self.name, self._masks = path, name, masks

    @contextmanager
    def _failures(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Halt(f"cannot {verb} {self.name}: {error.strerror}") from None

    def read(self) -> Content | None:
        with self._failures("read"):
            if not self.path.is_file():
                return None
            text = text_of(self.path, self.name)
        return Content(text, self._masks.version(text.encode()))

    def expect(self, version: str | None) -> Content | None:
        found = self.read()
        if found and version is None:
            raise Conflict(f"{self.name} exists already")
        if not found and version is not None:
            raise Conflict(f"{self.name} has been deleted or renamed since it was read")
        if found and found.version != version:
            raise Conflict(f"{self.name} has been changed since it was read")
        return found

    def existing(self) -> Content:
        if not (found := self.read()):
            raise NotFound(f"there is no file {self.name}")
        return found

    def write(self, text: str, version: str | None) -> str:
        """Whole or not at all. It keeps the file's permissions, and gives the new version."""
        content, target = text.encode(), self.path.resolve()
        draft = target.with_name(f".{token_hex(8)}.saving")
        with _changing, self._failures("write"):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    if target.exists():
                        draft.chmod(stat.S_IMODE(target.stat().st_mode))
                    file.write(content)
                sync_path(draft)
                self.expect(version)  # last, so that an edit on disk has the least time to slip by
                os.replace(draft, target)
            finally:
                draft.unlink(missing_ok=True)
            sync_path(target.parent)
        return self._masks.version(content)

    def delete(self, version: str) -> None:
        with _changing, self._failures("delete"):
            self.expect(version)
            self.path.unlink()
            sync_path(self.path.parent)

    def move(self, version: str, to: "Editable") -> None:
        with _changing, self._failures("rename"):
            self.expect(version)
            to.expect(None)
            to.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.rename(to.path)
            for folder in {self.path.parent, to.path.parent}:
                sync_path(folder)
