"""The locked-down DuckDB of one query."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import ParamSpec, TypeVar

import duckdb
import pyarrow as pa

from ...config.errors import Failure, Invalid
from ...engine.threads import in_thread, interruptible
from ..duckdb.database import first_line, open_database
from .constants import Connection

P = ParamSpec("P")
T = TypeVar("T")
THREAD_BYTES = 64 << 20
"""With less memory than this for each thread, there is no room to spill."""
SORTED_AT_ONCE = 122_880
"""However little memory it has, each thread of a sort holds this many rows, keys included."""
MOST_GROWTH = 4
WRONG_QUERY = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)


class Runtime:
    def __init__(self, folder: Path, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self.connection: Connection = open_database(
            folder / "spill",
            memory_limit=f"{memory_bytes}B",
            threads=str(_threads(memory_bytes, THREAD_BYTES)),
            allowed_configs="[threads, memory_limit]",
            default_transaction_invalidation_policy="SYNTACTIC_ERRORS_DO_NOT_INVALIDATE",
        )
        self.connection.begin()  # so that now() is the same for pushing down and for the query

    @classmethod
    @asynccontextmanager
    async def opened(cls, folder: Path, memory_bytes: int) -> AsyncIterator["Runtime"]:
        runtime = await in_thread(cls, folder, memory_bytes)
        try:
            yield runtime
        finally:
            await in_thread(runtime.connection.close)

    def make_room_to_sort(self, rows: int, row_bytes: int) -> None:
        """Wide rows get fewer threads, and if one is too many, more memory."""
        needed = THREAD_BYTES + 2 * min(rows, SORTED_AT_ONCE) * row_bytes
        threads = _threads(self._memory_bytes, needed)
        self._memory_bytes = min(max(self._memory_bytes, needed), MOST_GROWTH * self._memory_bytes)
        for setting in (f"threads={threads}", f"memory_limit='{self._memory_bytes}B'"):
            self.connection.execute(f"SET {setting}").fetchall()

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """In a thread. Cancelling interrupts it."""
        with self._explaining():
            return await interruptible(in_thread(work, *args, **kwargs), self.connection.interrupt)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except WRONG_QUERY as error:
            raise Invalid(first_line(error)) from None
        except RecursionError:
            raise Invalid("the query is nested too deeply") from None
        except (duckdb.Error, pa.ArrowException, OSError, ValueError, OverflowError) as error:
            if "Out of Memory" in str(error) and "temp" not in first_line(error):
                raise Failure(
                    f"the query needs more than its {self._memory_bytes >> 20} MiB of memory, for "
                    "what cannot wait on disk: list(), median(), or a sort of very wide rows"
                ) from None
            raise Failure(first_line(error)) from None


def _threads(memory_bytes: int, each_bytes: int) -> int:
    return max(1, min(os.cpu_count() or 1, memory_bytes // each_bytes))
