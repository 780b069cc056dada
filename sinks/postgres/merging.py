"""Where PostgreSQL differs from standard SQL in replacing a table's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...config import types
from ...connections.postgres.client import identifier
from ...connections.tables.merging import ROW, STAGE, WAITS, Merging
from ...connections.tables.table import TableColumn
from .catalog import PostgresColumn, PostgresTable
from .storage import BIGINT


@dataclass(frozen=True)
class PostgresMerging(Merging):
    table: PostgresTable

    stand_ins = Merging.stand_ins | {"timestamptz": Merging.stand_ins["timestamp"]}

    def create(self) -> str:
        parts = []
        for name, column in self.table.own_columns.items():
            default = "NULL" if column.auto_increment else column.default
            parts.append(
                f"{identifier(name)} {column.storage.sql} {column.collate} DEFAULT ({default})"
            )
            if self._is_the_tables_own(name):
                constraint = identifier(f"{name} is generated")
                parts.append(f"CONSTRAINT {constraint} CHECK ({identifier(name)} IS NULL)")
        parts += [f"{ROW} bigint PRIMARY KEY", f"{WAITS} boolean NOT NULL DEFAULT FALSE"]
        parts += [f"UNIQUE ({self.listed(each)})" for each in (self.key, *self.indexes)]
        return f"CREATE TEMP TABLE {STAGE} ({', '.join(parts)})"

    def _is_the_tables_own(self, name: str) -> bool:
        return self.table.own_columns[name].is_always_identity and name not in self.key

    @property
    def stage(self) -> PostgresTable:
        row = PostgresColumn(ROW, types.INTEGER, BIGINT.sql, False, storage=BIGINT)
        columns = {
            name: replace(each, auto_increment=False, default="NULL")
            if each.auto_increment
            else each
            for name, each in {**self.table.own_columns, ROW: row}.items()
        }
        stage = super().stage
        assert isinstance(stage, PostgresTable)
        return replace(stage, columns=dict(columns), own_columns=columns, takes_copy=True)

    def same(self, column: TableColumn, old: str, new: str) -> str:
        return f'{super().same(column, old, new)} COLLATE "C"'

    def merge(self, columns: Collection[str], rows: str) -> list[str]:
        """A null does not ask for a number here."""
        names = [name for name in columns if not self._is_the_tables_own(name)]
        *update, _ = super().merge(names, rows)
        values = []
        for name in names:
            column, value = self.table.own_columns[name], f"{STAGE}.{identifier(name)}"
            may_ask = column.auto_increment and name not in self.key
            values.append(f"COALESCE({value}, {column.default})" if may_ask else value)
        insert = (
            f"INSERT INTO {self.dialect.table(self.table.name)} ({self.listed(names)}) "
            f"OVERRIDING SYSTEM VALUE SELECT {', '.join(values)} FROM {self.unmatched} AND {rows} "
            f"ORDER BY {ROW}"
        )
        return [*update, insert]

    def step_aside(self, index: Sequence[str], columns: Collection[str]) -> list[str]:
        """The likes of a UUID are text to us, but take no text that we could make up."""
        own = self.table.own_columns
        free = [n for n in columns if own[n].type.kind != "text" or own[n].storage.is_any_text]
        return super().step_aside(index, free)
