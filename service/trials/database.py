"""A DuckDB in memory, in place of any database that a sink writes to.

Opening one, reading its catalog and keeping positions in it would each cost a test more than its
rows do, so they are spared here.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import duckdb

from ...config.duckdb import DuckDbFile
from ...config.types import ColumnType
from ...connections.duckdb_file.opening import open_database
from ...connections.duckdb_file.reach import Reach
from ...connections.duckdb_file.results import projection, to_rows
from ...connections.tables.positions import Positions
from ...connections.tables.table import Table
from ...engine.contracts import Advance, Claim, Context, Owner
from ...engine.messages import Position
from ...sinks.duckdb.database import DuckDbDatabase
from ...sinks.duckdb.dialect import DIALECT
from ...sinks.duckdb.transaction import Transaction
from .outcome import SinkRows
from .samples import as_values

MEMORY_BYTES = 512 << 20


@cache
def _instance() -> duckdb.DuckDBPyConnection:
    return open_database(None, MEMORY_BYTES, Reach())


@dataclass
class Scratch:
    path: Path
    """Nothing is there. It names the database, also in messages and locks."""
    declared: dict[str, dict[str, ColumnType]] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)
    """The tables that flows name, as opposed to those that records choose."""
    upserted: dict[str, list[str]] = field(default_factory=dict)
    sessions: int = 0
    """How many there have been."""

    @contextmanager
    def attached(self) -> Iterator["Scratch"]:
        _instance().execute(f"ATTACH ':memory:' AS {self.path.name}")
        try:
            yield self
        finally:
            _instance().execute(f"DETACH {self.path.name}")

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with closing(_instance().cursor()) as cursor:
            yield cursor.execute(f"USE {self.path.name}")

    def tables(self) -> list[str]:
        with self.cursor() as cursor:
            found = cursor.execute(
                "SELECT schema_name, table_name FROM duckdb_tables() "
                "WHERE database_name = current_database() ORDER BY ALL"
            ).fetchall()
        return [name if schema == "main" else f"{schema}.{name}" for schema, name in found]

    def read(self, table: str, most: int) -> SinkRows:
        name, found = DIALECT.table(table), SinkRows("table")
        with self.cursor() as cursor:
            try:
                head = cursor.sql(f"FROM {name} ORDER BY rowid LIMIT {most}")
            except duckdb.CatalogException:
                return found
            for batch in head.project(projection(head.types)).to_arrow_table().to_batches():
                found.rows += as_values(to_rows(head.columns, head.types, batch), most)
            found.count = len(found.rows)
            if found.count == most:
                ((found.count,),) = cursor.execute(f"SELECT count(*) FROM {name}").fetchall()
        return found


class Session(DuckDbDatabase):
    def __init__(self, scratch: Scratch, context: Context) -> None:
        file = DuckDbFile.model_construct(url=f"duckdb:{scratch.path}")
        super().__init__(file, context.status.warn, inspecting=False)
        self._scratch = scratch
        self._seen: dict[str, tuple[Table | None, Table | None]] = {}
        """Each as DuckDB has it, and as it was declared."""
        scratch.sessions += 1

    async def _borrow(self) -> Transaction:
        if self._work is None:
            cursor = self._loan.enter_context(self._scratch.cursor())
            self._work = Transaction(cursor, self._scratch.path)
        return self._work

    async def define(self, statements: Sequence[str]) -> None:
        self._seen.clear()
        await super().define(statements)

    async def look_at(self, name: str) -> Table | None:
        if name not in self._seen or self._scratch.sessions > 1:
            table = await super().look_at(name)
            if name not in self._seen or self._seen[name][0] is not table:
                self._seen[name] = table, table and self._as_declared(table)
        return self._seen[name][1]

    def _as_declared(self, table: Table) -> Table:
        """DuckDB forgets the length of a varchar."""
        sized = {
            name: replace(table.columns[name], type=kind, sql_type=kind.name)
            for name, kind in self._scratch.declared.get(table.name, {}).items()
            if kind.max_chars
        }
        return replace(table, columns={**table.columns, **sized}) if sized else table


class RememberedPositions(Positions):
    """Nothing crashes in a trial, so they need no transaction."""

    def __init__(self, scratch: Scratch, owner: Owner, kept: dict[str, Position]) -> None:
        self._upserted, self._owner, self._kept = scratch.upserted, owner, kept

    async def read_all(self, create: bool) -> dict[Owner, dict[str, Position]]:
        return {self._owner: dict(self._kept)}

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        return {name: Claim(self._kept.setdefault(name, at), 1) for name, at in starts.items()}

    async def advance(self, advances: Sequence[Advance]) -> None:
        self._kept.update({each.stream: each.end for each in advances})

    async def forget(self, streams: Collection[str]) -> None:
        for stream in streams:
            self._kept.pop(stream, None)

    async def fields(self, table: str) -> list[str]:
        return [*self._upserted.get(f"{self._owner} {table}", ())]

    async def store_fields(self, table: str, fields: Sequence[str]) -> None:
        self._upserted[f"{self._owner} {table}"] = [*fields]
