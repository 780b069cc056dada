"""A connection for users' own SQL."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import duckdb
import pyarrow as pa

from ...config.duckdb import DuckDbFile
from ...config.errors import HeadraceError
from ...config.expressions.sql_files import anchor
from ...config.expressions.sql_tokens import DUCKDB, Dialect
from ...engine.threads import in_thread, interruptible
from ..databases import session
from ..databases.script import Statement
from ..databases.session import Blame, Part, require_distinct
from . import results
from .errors import NO_EXTENSIONS, WRONG_QUERY, WRONG_VALUE, Refusal, failures
from .opening import open_database
from .reach import FileInReach, Reach
from .sharing import borrowed

T = TypeVar("T")
FETCH_ROWS = 2048
PART_BYTES = 2 << 20
BUILT_IN = frozenset({"JSON", "PARQUET", "ICU", "CORE_FUNCTIONS"})
QUERY_VERBS = frozenset({"SELECT", "WITH", "FROM", "(", "PIVOT", "PIVOT_WIDER", "DESCRIBE"})
BEGINNINGS = frozenset({"BEGIN", "START"})
CHANGES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE_INTO", "COPY"})


class Session(session.Session):
    def __init__(self, cursor: duckdb.DuckDBPyConnection, place: str, reach: Reach) -> None:
        self._cursor, self._place, self._reach = cursor, place, reach
        self._read_only = self._in_transaction = False

    @classmethod
    @asynccontextmanager
    async def opened(cls, connection: DuckDbFile, read_only: bool) -> AsyncIterator[Self]:
        reach = connection.reach if isinstance(connection, FileInReach) else Reach()
        async with borrowed(connection, writes=not read_only) as cursor:
            opened = cls(cursor, str(connection), reach)
            if read_only:
                await opened.forbid_writes()
            yield opened

    @classmethod
    @asynccontextmanager
    async def private(
        cls, path: Path | None, memory: int, reach: Reach, spill: Path | None
    ) -> AsyncIterator[Self]:
        """On a database that nobody else uses, by default in memory."""
        with failures(""):
            database = await in_thread(open_database, path, memory, reach, spill)
        try:
            yield cls(database, "", reach)
        finally:
            await in_thread(database.close)

    @property
    def dialect(self) -> Dialect:
        return DUCKDB

    async def _do(self, work: Callable[[], T]) -> T:
        with failures(self._place):
            return await interruptible(in_thread(work), self._cursor.interrupt)

    async def run(self, sql: str, *parameters: object) -> list[tuple[object, ...]]:
        return await self._do(lambda: self._cursor.execute(sql, parameters).fetchall())

    async def execute(
        self, statement: Statement, exactly: bool = True
    ) -> AsyncGenerator[Part, None]:
        parts = self._parts(statement, exactly)
        try:
            while (part := await self._do(partial(next, parts, None))) is not None:
                yield part
        finally:
            await in_thread(parts.close)

    def _parts(self, statement: Statement, exactly: bool) -> Generator[Part, None, None]:
        if (parsed := self._parse(statement)) is None:
            return
        kind = parsed.type.name
        gives_rows = _is_query(statement, kind) or kind in ("EXPLAIN", "CALL", "PRAGMA", "EXECUTE")
        if not gives_rows and not (kind in CHANGES and "RETURNING" in statement.words):
            self._cursor.execute(parsed).fetchall()
            return
        relation = self._cursor.sql(parsed.query)
        if relation is None:
            return
        if kind in ("PRAGMA", "CALL") and relation.columns == ["Success"]:  # as from CHECKPOINT
            relation.fetchall()
            return
        names, kinds = relation.columns, relation.types
        if exactly:
            require_distinct(names)
        converters = partial(results.to_rows, names, kinds), partial(results.to_table, names, kinds)
        with relation.project(results.projection(kinds)).to_arrow_reader(FETCH_ROWS) as reader:
            for batch in _in_parts(reader):
                yield Part(batch, *converters)

    def _parse(self, statement: Statement) -> duckdb.Statement | None:
        """None for one that there is no need to run."""
        if statement.verb in ("INSTALL", "LOAD", "FORCE"):
            if statement.words[-1].strip("'\"").upper() in BUILT_IN:
                return None
            raise Refusal(self._place, "Permission", NO_EXTENSIONS)
        sql = anchor(statement.text, self._reach.locate) if self._reach.root else statement.text
        if len(parsed := self._cursor.extract_statements(sql)) != 1:
            raise Refusal(self._place, "Parser", "expected one statement")
        # A read-only transaction would still let COPY write a file.
        if self._read_only and not _is_query(statement, parsed[0].type.name):
            raise Refusal(self._place, "Permission", "expected a query, which only reads")
        if parsed[0].type.name == "TRANSACTION":  # a script may have its own, inside the task's
            was_open, self._in_transaction = self._in_transaction, statement.verb in BEGINNINGS
            if was_open and self._in_transaction:
                return None
        return parsed[0]

    async def change(self, statement: Statement) -> int:
        def work() -> int:
            if (parsed := self._parse(statement)) is None:
                return 0
            rows = self._cursor.execute(parsed).fetchall()
            if parsed.type.name not in CHANGES:
                return 0
            return len(rows) if "RETURNING" in statement.words else sum(row[0] for row in rows)

        return await self._do(work)

    async def prepare(self, statement: Statement) -> None:
        await self.perform(statement._replace(text=f"DESCRIBE {statement.text}"))

    async def forbid_writes(self) -> None:
        if not self._read_only:
            await self.run("BEGIN TRANSACTION READ ONLY")
        self._read_only = True

    async def begin(self) -> None:
        if not self._read_only:
            await self.run("BEGIN TRANSACTION")
            self._in_transaction = True

    async def commit(self, seconds: float | None = None) -> None:
        if self._in_transaction:
            await self.run("COMMIT")
            self._in_transaction = False

    async def isolate(self, marking: list[Statement]) -> None:
        """A transaction sees only what was committed when it began."""

    async def tables(self) -> list[str]:
        found = await self.run(
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_catalog = current_database() AND table_schema = current_schema()"
        )
        return sorted(str(name) for (name,) in found)

    @classmethod
    def blame(cls, error: HeadraceError) -> Blame | None:
        if not isinstance(error, Refusal) or error.category not in WRONG_QUERY | WRONG_VALUE:
            return None
        return Blame("query" if error.category in WRONG_QUERY else "value", error.reason)


def _is_query(statement: Statement, kind: str) -> bool:
    if kind == "EXPLAIN":  # which can also run its statement
        return {"COPY", "EXPORT"}.isdisjoint(statement.words)
    # A PIVOT is several: the first finds its columns.
    return kind == "SELECT" or (kind == "MULTI" and statement.verb in QUERY_VERBS)


def _in_parts(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """The last may be empty."""
    batches, size = [pa.RecordBatch.from_pylist([], reader.schema)], 0
    for batch in reader:
        batches.append(batch)
        if (size := size + batch.nbytes) >= PART_BYTES:
            yield pa.concat_batches(batches)
            batches, size = batches[:1], 0
    yield pa.concat_batches(batches)
