"""Where DuckDB's SQL for a snapshot differs from the standard."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...connections.tables.merging import ROW, STAGE, WAITS, Merging
from ...connections.tables.table import TableColumn
from .table import DuckDbTable, split_name


@dataclass(frozen=True)
class DuckDbMerging(Merging):
    table: DuckDbTable

    def create(self) -> str:
        """It has no indexes, which would have to fit in memory. Screening finds repeated keys."""
        columns = [f"{ROW} BIGINT", f"{WAITS} BOOLEAN DEFAULT false"]
        for name, column in self.table.columns.items():
            default = "NULL" if column.auto_increment else self.table.defaults.get(name, "NULL")
            columns.append(f"{self.dialect.identifier(name)} {column.sql_type} DEFAULT ({default})")
        return f"CREATE OR REPLACE TEMP TABLE {STAGE} ({', '.join(columns)})"

    @property
    def stage(self) -> DuckDbTable:
        """It is screened by the table's own constraints, but a parent may still be to come."""
        stage, own = super().stage, split_name(self.table.name)[1].lower()
        assert isinstance(stage, DuckDbTable)
        return replace(stage, references=[r for r in stage.references if r.parent.lower() != own])

    def listed(self, names: Iterable[str], of: str = "") -> str:
        """A null does not ask for a number here."""
        values = []
        for name in names:
            value = of + self.dialect.identifier(name)
            if of == f"{STAGE}." and self.table.columns[name].auto_increment:
                value = f"coalesce({value}, {self.table.defaults[name]})"
            values.append(value)
        return ", ".join(values)

    def equal(self, names: Iterable[str], other: str = STAGE) -> str:
        return self.table.equal(list(names), "t", other)

    def same(self, column: TableColumn, old: str, new: str) -> str:
        if column.name in self.table.collated:
            old, new = f"encode({old})", f"encode({new})"
        return super().same(column, old, new)

    def update(self, source: str, on: str, changes: dict[str, str], where: str) -> str:
        """Keys that match are the same, and setting one would delete and insert its row."""
        key = set(map(self.dialect.identifier, self.key))
        changes = {name: value for name, value in changes.items() if name not in key}
        return super().update(source, on, changes, where) if changes else "SELECT 0"
