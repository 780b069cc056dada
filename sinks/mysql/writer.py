"""A transaction on one table."""

import time
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import orjson

from ...config.errors import Halt, Outage
from ...connections.mysql.client import (
    LOCK_SECONDS,
    NO_SUCH_TABLE,
    STATEMENT_SECONDS,
    Client,
    ServerError,
    literal,
    withholding_values,
)
from ...engine import metrics
from ...engine.contracts import Advance, Claim, Context, Owner, Restart, Writer, Written
from ...engine.messages import Position
from ...engine.rows import NO_ROWS, Rows, find_name
from ...engine.threads import in_thread
from .evolve import MAX_COLUMNS, Evolution
from .fitting import faults_without_table
from .overlap import can_overlap
from .perform import StepRunner
from .positions import Positions
from .statements import Statements
from .steps import Step, plan_steps
from .table import Table, describe, show_definition, stable
from .widening import INFERRED

if TYPE_CHECKING:
    from . import MySqlSink

IDLE_SECONDS = 10
"""After this the server ends our session, so that a frozen process cannot keep its locks."""
PING_SECONDS = 3
DEADLOCK = 1213
MAX_ALTERATIONS = 2 * MAX_COLUMNS


class TableWriter(Writer):
    def __init__(self, sink: "MySqlSink", context: Context) -> None:
        self._sink, self._context = sink, context
        self.client = Client(sink.connection, IDLE_SECONDS)
        self._positions = Positions(self.client, sink.table, Owner(context.flow.name, sink.name))
        self._steps = StepRunner(self.client)
        self._table: Table | None = None
        self._key: list[str] = []
        self._version: str | None = None
        self._needed = [*sink.key, *filter(None, [sink.version])]
        self._in_transaction = self._has_written = False
        self._set_columns: list[str] = []
        """The columns that the sink has ever set, and so resets when a record lacks them."""
        self._resets = sink.write_mode in ("upsert", "replace")
        self._ignored = 0

    async def positions(self) -> dict[Owner, dict[str, Position]]:
        return await self._positions.read_all(create=not self._context.inspecting)

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        await self._retire_idle_connection()
        return await self._positions.claim(starts, reset)

    async def adopt(self, previous: Owner) -> int:
        return await self._positions.adopt(previous)

    async def forget(self, streams: Collection[str]) -> None:
        await self._retire_idle_connection()
        await self._positions.forget(streams)

    async def text_fields(self) -> frozenset[str]:
        await self._retire_idle_connection()
        await self._begin()
        await self._roll_back()
        columns = self._table.columns.values() if self._table else ()
        return frozenset(
            c.name for c in columns if c.type.kind == "text" and INFERRED not in c.comment
        )

    async def write(self, rows: Rows, deletes: Rows) -> Written:
        with withholding_values(self._context.status.warn):
            table = await self._table_for(rows)
            if table is None:
                return Written(faults_without_table(rows, deletes, self._sink.key, self._needed))
            return await self._execute(table, rows, deletes)

    async def write_early(self, rows: Rows, ahead: Rows) -> Written | None:
        with withholding_values(self._context.status.warn):
            await self._retire_idle_connection()
            try:
                await self._begin()
                if self._table and await self._can_overlap(self._table, ahead, rows):
                    return await self._execute(self._table, rows, NO_ROWS)
            except ServerError as error:
                if error.code != DEADLOCK:  # as when the writer ahead alters the table
                    raise
            await self.abort()
            return None

    async def _can_overlap(self, table: Table, ahead: Rows, rows: Rows) -> bool:
        set_columns = self._set_columns if self._sink.write_mode == "upsert" else None
        independent = await in_thread(can_overlap, table, ahead, rows, set_columns)
        return independent and not await self._changes_for(rows)

    async def _execute(self, table: Table, rows: Rows, deletes: Rows) -> Written:
        statements = self._statements(table)
        options = self._unknown_fields, self._set_columns, self._load_bytes
        plan = await in_thread(plan_steps, statements, rows, deletes, *options)
        faults, skipped = plan.faults, 0
        self._has_written |= bool(plan.steps)
        self._ignored += plan.ignored
        resets_more = self._resets and plan.set_columns != self._set_columns
        if resets_more:
            self._set_columns = plan.set_columns
        for step in plan.steps:
            written = await self._run(statements, step)
            faults, skipped = faults | written.faults, skipped + written.skipped
        if resets_more:
            await self.client.run(self._positions.store_fields(self._set_columns))
        return Written(faults, skipped)

    def _statements(self, table: Table) -> Statements:
        mode = self._sink.write_mode
        return Statements(table, mode, self._key, self._version, self.client.mariadb)

    async def _run(self, statements: Statements, step: Step) -> Written:
        return await self._steps.run(statements, step)

    @property
    def _load_bytes(self) -> int:
        """A row near the packet limit goes by INSERT, so that both ways refuse the same rows."""
        return self.client.max_packet // 4 if self.client.local_infile else 0

    async def commit(self, advances: Sequence[Advance]) -> None:
        with withholding_values(self._context.status.warn):  # a cursor is a record's value
            if not self._in_transaction:
                await self._retire_idle_connection()
                await self.client.run("BEGIN")
            await self._positions.advance(advances)
            await self.client.run("COMMIT")
        if self._ignored:
            counter = metrics.IGNORED_VALUES.labels(self._context.flow.name, self._sink.name)
            counter.inc(self._ignored)
        self._in_transaction, self._has_written, self._ignored = False, False, 0

    async def abort(self) -> None:
        await self._roll_back()
        self._has_written, self._ignored = False, 0

    async def _roll_back(self) -> None:
        if self._in_transaction:
            await self.client.run(
                "ROLLBACK", seconds=None if self._sink.replaces else STATEMENT_SECONDS
            )
        self._in_transaction = False

    async def idle(self, ending: bool) -> None:
        if not self._in_transaction:
            await self._retire_idle_connection()
        elif time.monotonic() - self.client.last_used > PING_SECONDS:
            await self.client.run("DO 1")

    async def _retire_idle_connection(self) -> None:
        if time.monotonic() - self.client.last_used > IDLE_SECONDS / 2:
            await self.client.quit()

    async def _begin(self) -> None:
        """Start a transaction, and notice any change to the table since the last one."""
        self._in_transaction = True
        fields = self._positions.select_fields() if self._resets else "DO 1"
        try:
            _, stored, *_, shown, _ = await self.client.run(
                f"BEGIN; {fields}; {show_definition(self._sink.table)}"
            )
        except ServerError as error:
            if error.code != NO_SUCH_TABLE:
                raise
            self._table = None
            return
        self._set_columns = orjson.loads(stored.rows[0][0]) if stored.rows else []
        definition = stable(shown.rows[0][1])
        if self._table is None or definition != self._table.definition:
            table = await describe(self.client, self._sink.table, definition)
            self._check_key(table)
            self._table = table

    def _check_key(self, table: Table) -> None:
        def column(name: str) -> str:
            if (found := find_name(name, table.columns)) is None:
                raise Halt(f"the table {table.name} has no column '{name}'")
            return found

        self._key = list(map(column, self._sink.key))
        self._version = self._sink.version and column(self._sink.version)
        if self._key and frozenset(self._key) not in table.unique_keys:
            raise Halt(
                f"key: {', '.join(self._key)} is not the primary key or a unique index of "
                f"{table.name}"
            )
        for name in self._key:
            if (collation := table.columns[name].collation or "").endswith("_ci"):
                self._context.status.warn(
                    f"the key column {table.name}.{name} is case-insensitive ({collation}), "
                    "so keys that differ only in case or accents are one row"
                )

    @property
    def _unknown_fields(self) -> str:
        ours = self._table is None or self._table.ours
        return self._sink.unknown_fields or ("add" if ours else "deadLetter")

    async def _table_for(self, rows: Rows) -> Table | None:
        """The table, locked in a transaction, once it has the columns for these rows."""
        if not self._in_transaction:
            await self._retire_idle_connection()
            await self._begin()
        if await self._changes_for(rows):
            await self._roll_back()  # DDL would commit the transaction
            await self._alter_for(rows)
            if self._has_written:
                name = self._sink.table
                raise Restart(f"{name} was altered for new values, so the input is read again")
        return self._table

    async def _changes_for(self, rows: Rows) -> list[str]:
        table, may_add = self._table, self._unknown_fields == "add"
        if table and not may_add and INFERRED not in table.definition:
            return []
        sink, rules = self._sink, self._context.flow.columns
        declared = {name: rule.column_type for name, rule in rules.items() if rule.column_type}
        evolution = Evolution(sink.table, sink.key, self._needed, declared, self.client.mariadb)
        return await in_thread(evolution.statements, table, rows, may_add)

    async def _alter_for(self, rows: Rows) -> None:
        """Alter the table, and begin again.

        Writers take turns, as a change planned from an older definition could narrow a column.
        """
        status, table = self._context.status, self._sink.table
        status.excuse(self._sink.name)
        name = await self._lock("altering")
        for _ in range(MAX_ALTERATIONS):
            await self._begin()
            changes = await self._changes_for(rows)
            if not changes:
                await self.client.run(f"DO RELEASE_LOCK({literal(name)})")
                return
            await self._roll_back()
            for change in changes:
                status.log.info(change if len(change) < 300 else f"{change[:300]}…")
                await self.client.run(change, seconds=None)
        raise Halt(f"{table} does not keep the columns that it is given")

    async def _lock(self, work: str) -> str:
        """Wait until no other writer does this to the table. Returns the name of the lock."""
        table = self._sink.table
        name = f"headrace {work} {zlib.crc32(f'{self._sink.connection.database}.{table}'.encode())}"
        if await self.client.rows(f"SELECT GET_LOCK({literal(name)}, {LOCK_SECONDS})") != (("1",),):
            raise Outage(f"another writer is {work} {table}")
        return name
