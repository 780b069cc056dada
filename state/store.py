"""The SQLite database in `.headrace/`, and the one thread that uses it."""

import asyncio
import fcntl
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar

from ..config.errors import Halt, Outage
from .schema import FORMAT, SCHEMA

T = TypeVar("T")

MAX_PARAMETERS = 30_000


def with_rows(
    database: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]
) -> None:
    """Run a statement with rows in place of its `{}`.

    `executemany` would wait for the interpreter's lock after each row.
    """
    if not rows:
        return
    one, most = f"({','.join('?' * len(rows[0]))})", MAX_PARAMETERS // len(rows[0])
    while rows:
        # In powers of two, so that the few different statements stay prepared.
        count = 1 << min(len(rows), most).bit_length() - 1
        some, rows = rows[:count], rows[count:]
        database.execute(statement.format(",".join([one] * count)), [*chain.from_iterable(some)])


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "state.db"
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="state")
        self._database: sqlite3.Connection | None = None
        self._locks: dict[str, BinaryIO] = {}

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._transact, "BEGIN", work))

    def read_blocking(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """For a thread that renders expressions."""
        return self._thread.submit(self._transact, "BEGIN", work).result()

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` in one transaction, which is on disk when this returns."""
        return await asyncio.wrap_future(
            self._thread.submit(self._transact, "BEGIN IMMEDIATE", work)
        )

    def write_blocking(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._thread.submit(self._transact, "BEGIN IMMEDIATE", work).result()

    def lock(self, flow: str) -> bool:
        """Become the one process that reads this flow's files and inbox, until `unlock`."""
        if flow not in self._locks:
            with self._failures():
                (self.folder / "locks").mkdir(parents=True, exist_ok=True)
                file = (self.folder / "locks" / flow).open("wb")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                return False
            self._locks[flow] = file
        return True

    def is_locked_elsewhere(self, flow: str) -> bool:
        if flow in self._locks:
            return False
        is_free = self.lock(flow)
        self.unlock(flow)
        return not is_free

    def unlock(self, flow: str) -> None:
        if file := self._locks.pop(flow, None):
            file.close()

    def close(self) -> None:
        if self._database:
            self._thread.submit(self._database.close)
        self._thread.shutdown()
        for flow in list(self._locks):
            self.unlock(flow)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise Outage(f"cannot use the state in {self.folder}: {error}") from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise  # the subclasses are faults of a statement
            raise Halt(f"{self._path} is damaged ({error}); restore it from a backup") from None

    def _transact(self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._failures():
            self._database = database = self._database or self._open()
            with database:
                database.execute(begin)
                return work(database)

    def _open(self) -> sqlite3.Connection:
        self.folder.mkdir(mode=0o700, exist_ok=True)  # it holds users' records
        database = sqlite3.connect(self._path, timeout=30, isolation_level=None)
        try:
            self._prepare(database)
        except BaseException:
            database.close()
            raise
        return database

    def _prepare(self, database: sqlite3.Connection) -> None:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise Halt(
                f"{self._path} has format {found}, from a newer Headrace; this one reads {FORMAT}"
            )
        for setting in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            database.execute(f"PRAGMA {setting}")
        with database:
            database.execute("BEGIN IMMEDIATE")
            if database.execute("PRAGMA user_version").fetchone() == (0,):
                for statement in SCHEMA.split(";"):
                    database.execute(statement)
                database.execute(f"PRAGMA user_version={FORMAT}")
