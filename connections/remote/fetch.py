"""Fetching several remote files at once, to be read one after another."""

import asyncio
import io
import tempfile
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ...formats.options import Format
from ...formats.sidecar import Dialect
from . import Entry, Remote, Replaced, local_disk
from .dialects import Dialects

AT_ONCE = 32
IN_MEMORY_BYTES = 1 << 20
AHEAD_BYTES = 64 << 20


class Copy(NamedTuple):
    file: IO[bytes]
    dialect: Dialect | None
    """How the `csv` sink wrote it, if it did."""


Fetched = Copy | Replaced | OSError
"""A seekable copy, or the trouble with that one file."""


def fetched(
    remote: Remote, entries: Iterable[Entry], spool: Path, kind: Format | None = None
) -> aclosing[AsyncGenerator[tuple[Entry, Fetched], None]]:
    """Each entry with its copy, in order. A copy is closed when the next is asked for.

    Large ones are in `spool` under no name, so a crash leaves nothing behind.
    """
    return aclosing(_fetch_all(remote, deque(entries), spool, Dialects(remote, kind)))


async def _fetch_all(
    remote: Remote, waiting: deque[Entry], spool: Path, dialects: Dialects
) -> AsyncGenerator[tuple[Entry, Fetched], None]:
    begun: deque[tuple[Entry, IO[bytes], asyncio.Task[Fetched]]] = deque()
    ahead = 0
    try:
        while waiting or begun:
            while waiting and len(begun) < AT_ONCE and ahead < AHEAD_BYTES:
                entry = waiting.popleft()
                file = _new_file(entry.size, spool)
                task = asyncio.create_task(_fetch(remote, entry, file, dialects))
                begun.append((entry, file, task))
                ahead += entry.size
            entry, file, task = begun[0]
            yield entry, await task
            begun.popleft()
            file.close()
            ahead -= entry.size
    finally:
        for _, _, task in begun:
            task.cancel()
        await asyncio.gather(*(task for _, _, task in begun), return_exceptions=True)
        for _, file, _ in begun:
            with suppress(OSError):  # a full disk fails the last flush too
                file.close()


def _new_file(size: int, spool: Path) -> IO[bytes]:
    if size <= IN_MEMORY_BYTES:
        return io.BytesIO()
    with local_disk():
        return tempfile.TemporaryFile(dir=spool)


async def _fetch(remote: Remote, entry: Entry, file: IO[bytes], dialects: Dialects) -> Fetched:
    try:
        await remote.download(entry, file)
        dialect = await dialects.of(entry.key)
    except (Replaced, OSError) as error:
        return error
    file.seek(0)
    return Copy(file, dialect)
