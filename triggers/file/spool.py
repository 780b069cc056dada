"""Copies of remote files, held together so that they can share a claim and a commit."""

import io
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

from ...connections.remote import Entry, Remote, Replaced, local_disk
from ...connections.remote.fetch import Copy, fetched
from ...formats.options import Format
from .folder import FILES_PER_LOT, Changed, Found, Opened

LOT_BYTES = 24 << 20


def entry_of(file: Found) -> Entry:
    return Entry(file.path, file.stamp.size, file.stamp.modified, str(file.stamp.identity))


def lots_of(files: Sequence[Found]) -> list[Sequence[Found]]:
    lots: list[list[Found]] = []
    size = 0
    for file in files:
        size += file.stamp.size
        if not lots or size > LOT_BYTES or len(lots[-1]) == FILES_PER_LOT:
            lots.append([])
            size = file.stamp.size
        lots[-1].append(file)
    return [*lots]


class Spool:
    def __init__(self) -> None:
        self.copies: dict[Found, Copy] = {}
        self.failures: dict[Found, OSError] = {}

    @contextmanager
    def open(self, file: Found) -> Iterator[Opened]:
        if file not in self.copies:
            raise self.failures.get(file) or Changed
        handle, dialect = self.copies[file]
        handle.seek(0)
        yield Opened(handle, lambda: True, dialect)


@asynccontextmanager
async def spooled(
    remote: Remote, files: Sequence[Found], folder: Path, kind: Format | None
) -> AsyncIterator[Spool]:
    spool, by_entry = Spool(), {entry_of(file): file for file in files}
    with ExitStack() as stack:
        async with fetched(remote, by_entry, folder, kind) as copies:
            async for entry, copy in copies:
                if isinstance(copy, OSError):
                    spool.failures[by_entry[entry]] = copy
                elif not isinstance(copy, Replaced):
                    kept = stack.enter_context(_kept(copy.file))
                    spool.copies[by_entry[entry]] = Copy(kept, copy.dialect)
        yield spool


def _kept(copy: IO[bytes]) -> IO[bytes]:
    """A second handle on the same bytes, which outlasts the first."""
    if isinstance(copy, io.BytesIO):
        return io.BytesIO(copy.getvalue())
    with local_disk():
        return open(os.dup(copy.fileno()), "rb")
