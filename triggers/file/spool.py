"""Copies of remote files, to read from. They have no names, so not even a crash leaves one."""

import asyncio
import errno
import io
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

from ...config.errors import Outage
from ...connections.remote import Entry, Remote, Replaced
from .folder import Changed, Found, Opened

IN_MEMORY_BYTES = 256 << 10
"""So a lot holds no more than 96 descriptors."""
LOT_BYTES = 24 << 20
LOT_FILES = 1000
REQUESTS_AT_ONCE = 16
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def entry_of(file: Found) -> Entry:
    return Entry(file.path, file.stamp.size, file.stamp.modified, str(file.stamp.identity))


def lots_of(files: Sequence[Found]) -> list[Sequence[Found]]:
    lots: list[list[Found]] = []
    size = 0
    for file in files:
        size += file.stamp.size
        if not lots or size > LOT_BYTES or len(lots[-1]) == LOT_FILES:
            lots.append([])
            size = file.stamp.size
        lots[-1].append(file)
    return [*lots]


class Spool:
    def __init__(self) -> None:
        self.copies: dict[Found, IO[bytes]] = {}
        self.failures: dict[Found, OSError] = {}

    @contextmanager
    def open(self, file: Found) -> Iterator[Opened]:
        if file not in self.copies:
            raise self.failures.get(file) or Changed
        self.copies[file].seek(0)
        yield Opened(self.copies[file], lambda: True)


@asynccontextmanager
async def spooled(remote: Remote, files: Sequence[Found], folder: Path) -> AsyncIterator[Spool]:
    spool, waiting = Spool(), iter(files)

    async def download() -> None:
        for file in waiting:
            copy = stack.enter_context(_new_copy(file, folder))
            try:
                await remote.download(entry_of(file), copy)
            except Replaced:
                continue
            except OSError as error:
                if error.errno in NO_ROOM:
                    raise _no_room(file, folder, error) from None
                spool.failures[file] = error
            else:
                spool.copies[file] = copy

    with ExitStack() as stack:
        async with asyncio.TaskGroup() as tasks:
            for _ in files[:REQUESTS_AT_ONCE]:
                tasks.create_task(download())
        yield spool


def _new_copy(file: Found, folder: Path) -> IO[bytes]:
    if file.stamp.size <= IN_MEMORY_BYTES:
        return io.BytesIO()
    try:
        return tempfile.TemporaryFile(dir=folder)
    except OSError as error:
        raise _no_room(file, folder, error) from None


def _no_room(file: Found, folder: Path, error: OSError) -> Outage:
    return Outage(f"cannot keep a copy of {file.name} in {folder}: {error.strerror}")
