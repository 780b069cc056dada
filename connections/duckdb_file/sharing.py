"""Taking turns at a file.

One process at a time can have a DuckDB file open for writing, and it may open the file only once.
So everything in this process shares one database for each file. That is closed whenever nobody
uses it, and for a moment after each turn of a few seconds, to let other processes in.
"""

import asyncio
import os
import re
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from ...config.duckdb import DuckDbFile
from ...config.errors import Outage
from ...engine.threads import in_thread
from .errors import Refusal, failures
from .opening import open_database
from .reach import FileInReach, Reach

TURN_SECONDS = 3.0
DRAIN_SECONDS = 0.5
"""At the end of a turn, newcomers wait this long for the others to finish. No longer, since a
source may be waiting for its sink."""
REST_SECONDS = 0.12
POLL_SECONDS = 0.02
WAIT_SECONDS = 10.0
"""For another process."""


class _Locked(Outage):
    """By another process."""


@dataclass(eq=False)
class _User:
    file: DuckDbFile
    writes: bool
    cursor: duckdb.DuckDBPyConnection | None = None

    @property
    def reach(self) -> Reach:
        return self.file.reach if isinstance(self.file, FileInReach) else Reach()


@dataclass
class _SharedFile:
    """Its methods block, and may be called from any thread."""

    path: Path
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _database: duckdb.DuckDBPyConnection | None = None
    _reach: Reach = field(default_factory=Reach)
    _writable: bool = False
    _users: set[_User] = field(default_factory=set)
    _timer: threading.Timer | None = None
    _turn_ends: float = 0
    _rest_ends: float = 0

    def admit(self, user: _User) -> None:
        """Give it a cursor, unless it has to wait."""
        with self._lock, failures(str(self.path)):
            if not self._users and (self._is_due or not self._suits(user)):
                self._close()
            now = time.monotonic()
            # One that needs a database of its own making goes first, or it might never get one.
            if not self._database and (now >= self._rest_ends or user.reach.area):
                self._open(user)
            elif now >= self._turn_ends + DRAIN_SECONDS:
                self._turn_ends = now + TURN_SECONDS
            if self._database and self._suits(user) and not self._is_due:
                user.cursor = self._database.cursor()
                self._users.add(user)
            elif self._database and user.writes and not self._writable:
                raise _Locked(f"DuckDB at {self.path}: it is open read-only, for a query")

    def dismiss(self, user: _User, linger: float) -> None:
        if user.cursor:
            with suppress(duckdb.Error):
                user.cursor.close()  # which rolls back
        with self._lock:
            self._users.discard(user)
            if self._timer:
                self._timer.cancel()
            if self._users or not self._database:
                return
            if not linger or self._is_due:
                self._close()
                return
            self._timer = threading.Timer(linger, self.close_if_idle)
            self._timer.start()

    def close_if_idle(self) -> None:
        with self._lock:
            if not self._users:
                self._close()

    @property
    def _is_due(self) -> bool:
        return time.monotonic() >= self._turn_ends

    def _suits(self, user: _User) -> bool:
        return self._reach.covers(user.reach) and (self._writable or not user.writes)

    def _open(self, user: _User) -> None:
        """For writing if that can be had, since the sink of a reader's flow may come next."""
        if not user.writes and not self.path.exists():
            raise Outage(f"DuckDB at {self.path}: there is no such file")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database, self._writable = self._connect(user, read_only=False), True
        except (_Locked, Refusal):
            if user.writes:
                raise
            self._database, self._writable = self._connect(user, read_only=True), False
        self._reach, now = user.reach, time.monotonic()
        if now >= self._turn_ends:  # else it has only just been closed, and the turn goes on
            self._turn_ends = now + TURN_SECONDS

    def _connect(self, user: _User, read_only: bool) -> duckdb.DuckDBPyConnection:
        try:
            with failures(str(self.path)):
                return open_database(self.path, user.file.memory, user.reach, read_only=read_only)
        except Refusal as error:
            if "Could not set lock" not in error.reason:
                raise
            holder = re.search(r"held in (.*?\(PID \d+\))", error.reason)
            raise _Locked(
                f"DuckDB at {self.path}: {holder[1] if holder else 'another process'} has the "
                "file open, and DuckDB lets only one process use a file that is written to; "
                "close it there"
            ) from None

    def _close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if database := self._database:
            self._database = None
            with suppress(duckdb.Error):  # what is committed is in its log
                database.close()
            if self._is_due:
                self._rest_ends = time.monotonic() + REST_SECONDS


_files: dict[str, _SharedFile] = {}


def _shared(file: DuckDbFile) -> _SharedFile:
    real = os.path.realpath(file.path)
    return _files.setdefault(real, _SharedFile(Path(real)))


@asynccontextmanager
async def borrowed(
    file: DuckDbFile, writes: bool, linger: float = 0
) -> AsyncIterator[duckdb.DuckDBPyConnection]:
    """A connection with transactions of its own. The file stays open `linger` seconds longer."""
    shared, user = _shared(file), _User(file, writes)
    deadline = time.monotonic() + WAIT_SECONDS
    try:
        while True:
            try:
                await in_thread(shared.admit, user)
                deadline = time.monotonic() + WAIT_SECONDS
            except _Locked:
                if time.monotonic() >= deadline:
                    raise
            if user.cursor:
                break
            await asyncio.sleep(POLL_SECONDS)
        yield user.cursor
    finally:
        if user.cursor:
            await in_thread(shared.dismiss, user, linger)


async def let_go(file: DuckDbFile) -> None:
    """Do not linger."""
    await in_thread(_shared(file).close_if_idle)
