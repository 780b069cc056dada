"""A folder on SFTP or S3.

A server's clock may be off, so how long a file has been quiet is measured between our own listings.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from ...config.errors import Outage
from ...config.remotes import Address, S3Connection
from ...connections.remote import Entry, Remote
from . import FileTrigger
from .folder import MARKER, RECHECK_SECONDS, Found, Lot, Stamp, is_temporary, settling_time
from .pattern import matches, split
from .remote_clearing import Clearing, is_held
from .spool import lots_of, spooled

TICK_SECONDS = 1.05
"""SFTP's times are whole seconds. Once a stamp has lasted for one, the next write changes it."""


class RemoteFolder:
    def __init__(self, trigger: FileTrigger, address: Address, remote: Remote, spool: Path) -> None:
        self._trigger, self._remote, self._spool = trigger, remote, spool
        self._server, self._pattern = address
        self.has_exact_stamps = isinstance(self._server, S3Connection)
        self._settles = trigger.ready == "settled" and not self.has_exact_stamps
        self._least_quiet = 0 if self.has_exact_stamps else TICK_SECONDS
        if self._settles:
            self._least_quiet = max(self._least_quiet, trigger.settle)
        self._clearing = Clearing(trigger, remote, in_place=self.has_exact_stamps)
        self._listed = 0.0
        """When the last listing began."""
        self._first_seen: dict[Found, float] = {}
        self._longer_quiet: dict[Found, float] = {}
        self._markers: dict[str, int] = {}

    async def scan(self) -> AsyncIterator[list[Found]]:
        self._listed, self._markers, held = time.monotonic(), {}, []
        try:
            base, parts = split(await self._as_pattern())
            self._clearing.base = base
            deep = len(parts) > 1 or parts == ["**"]
            async for page in self._remote.list(base.rstrip("/") or base, deep):
                held += [entry for entry in page if is_held(entry.key)]
                yield self._files_in(page, base, parts)
        except OSError as error:
            where = self._server.url_of(self._pattern)
            raise Outage(f"cannot list {where}: {error.strerror}") from None
        await self._clearing.resume(held, lambda key: self._admits(key, base, parts))

    async def _as_pattern(self) -> str:
        """A folder stands for the files in it."""
        pattern = self._pattern
        if not pattern or pattern.endswith("/"):
            return f"{pattern}*"
        is_plain = not split(f"{pattern}/")[1][0]
        if is_plain and not await self._remote.stat(pattern) and await self._is_folder(pattern):
            return f"{pattern}/*"
        return pattern

    async def _is_folder(self, key: str) -> bool:
        try:
            async for page in self._remote.list(key, deep=self.has_exact_stamps):
                if page:
                    return True
        except FileNotFoundError:
            pass
        return False

    def _admits(self, key: str, base: str, parts: list[str]) -> bool:
        return (
            matches(parts, key[len(base) :].split("/"))
            and not is_temporary(key)
            and not self._clearing.is_moved(key)
            and self._trigger.admits(key)
        )

    def _files_in(self, page: list[Entry], base: str, parts: list[str]) -> list[Found]:
        if self._trigger.ready == "marker":
            self._markers |= {e.key: e.modified for e in page if e.key.endswith(MARKER)}
        return [self._found(e) for e in page if e.size and self._admits(e.key, base, parts)]

    def _found(self, entry: Entry) -> Found:
        name = subject = self._server.url_of(entry.key)
        if not name.isascii():  # SFTP's names are bytes, which need not be UTF-8
            name = subject = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        if endpoint := getattr(self._server, "endpoint", None):
            subject = f"s3://{endpoint.split('/')[2].rpartition('@')[2]}/{name[5:]}"
        return Found(Stamp(entry.modified, 0, entry.size, entry.tag), name, subject, entry.key)

    async def complete(self, files: list[Found]) -> list[Found]:
        if self._trigger.ready == "marker":
            files = [f for f in files if self._markers.get(f.path + MARKER, -1) >= f.stamp.modified]
        if not self._least_quiet:
            return files
        now, longer = time.monotonic(), self._longer_quiet
        self._first_seen = {file: self._first_seen.get(file, now) for file in files}
        self._longer_quiet = {file: longer[file] for file in files if file in longer}
        return [file for file in files if self._due(file) <= self._listed]

    def _due(self, file: Found) -> float:
        return self._first_seen[file] + self._longer_quiet.get(file, self._least_quiet)

    @property
    def is_settling(self) -> bool:
        return any(self._due(file) > self._listed for file in self._first_seen)

    async def pause(self, soon: bool) -> None:
        ahead = [due for due in map(self._due, self._first_seen) if due > self._listed]
        wait = min(ahead) - time.monotonic() if ahead else 0
        await asyncio.sleep(max(RECHECK_SECONDS, wait if soon else self._trigger.interval))

    def lots(self, files: Sequence[Found]) -> list[Sequence[Found]]:
        return lots_of(files)

    @asynccontextmanager
    async def fetch(self, files: Sequence[Found]) -> AsyncIterator[Lot]:
        async with spooled(self._remote, files, self._spool) as spool:
            for file, copy in [*spool.copies.items()] if self._settles else ():
                # Only the copy shows whether the last line is finished.
                quiet = max(self._least_quiet, settling_time(self._trigger, file.name, copy))
                self._longer_quiet[file] = quiet
                if self._due(file) > self._listed:
                    del spool.copies[file]
            yield spool

    async def clear(self, files: Sequence[Found]) -> dict[Found, str]:
        return await self._clearing.clear(files)
