"""Holding a sink's writes back until their commit."""

import pickle
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Generic, TypeVar

from ..config.errors import Outage
from .threads import in_thread

T = TypeVar("T")


class Spool(Generic[T]):
    """Most commits have one write, so the latest stays in memory. The rest go to a file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._stored = 0
        self._latest: T | None = None

    async def add(self, item: T) -> None:
        if self._latest is not None:
            with self._failures():
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                await in_thread(pickle.dump, self._latest, self._file, pickle.HIGHEST_PROTOCOL)
            self._stored += 1
        self._latest = item

    async def drain(self) -> AsyncIterator[T]:
        if self._file:
            with self._failures():
                self._file.seek(0)
                for _ in range(self._stored):
                    yield await in_thread(pickle.load, self._file)
        if self._latest is not None:
            yield self._latest
        self.clear()

    def clear(self) -> None:
        file, self._file, self._stored, self._latest = self._file, None, 0, None
        if file:
            with self._failures():
                file.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Outage(f"cannot hold rows in {self._folder}: {error.strerror}") from None
