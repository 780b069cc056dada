"""SQL that makes a table equal to a snapshot, which is staged in a temporary table."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...config import types
from ...connections.mysql.client import identifier
from .table import Table, TableColumn

STAGE = "_headrace_snapshot"
ROW = "_headrace_row"
WAITS = "_headrace_waits"
"""True for a row that cannot be written until others have been."""
STAND_INS = {
    "integer": "{top} + p._headrace_row",
    "decimal": "{top} + p._headrace_row",
    "text": "CONCAT('~', CONV(p._headrace_row, 10, 36))",
    "binary": "CONCAT('~', CONV(p._headrace_row, 10, 36))",
    "date": "{top} + INTERVAL p._headrace_row DAY",
    "timestamp": "{top} + INTERVAL p._headrace_row SECOND",
}
"""By kind, a value that no other row has. NULL would cut children off by ON UPDATE CASCADE."""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def _equal(names: Iterable[str], other: str = STAGE) -> str:
    return " AND ".join(f"t.{name} = {other}.{name}" for name in map(identifier, names))


@dataclass(frozen=True)
class Merging:
    table: Table
    key: Sequence[str]
    indexes: Sequence[Sequence[str]]
    """The other unique indexes that the stage can have too."""

    @property
    def _target(self) -> str:
        return f"{identifier(self.table.name)} t"

    @property
    def _matched(self) -> str:
        return f"{STAGE} STRAIGHT_JOIN {self._target} ON {_equal(self.key)}"

    @property
    def _unmatched(self) -> str:
        first = identifier(self.key[0])
        return f"{STAGE} LEFT JOIN {self._target} ON {_equal(self.key)} WHERE t.{first} IS NULL"

    @property
    def stage(self) -> Table:
        row = TableColumn(ROW, types.INTEGER, "bigint", False, False, False, None, "", False)
        return replace(
            self.table,
            name=STAGE,
            definition="",
            columns={**self.table.columns, ROW: row},
            unique_keys=[frozenset(each) for each in (self.key, *self.indexes)],
            has_triggers=False,
        )

    def create(self) -> str:
        """Unlike other DDL, this does not commit.

        LIKE would fail on partitions and FULLTEXT, and SELECT would lose some defaults.
        """
        table = self.table
        parts = [
            f"{ROW} BIGINT PRIMARY KEY",
            f"{WAITS} BOOLEAN NOT NULL DEFAULT FALSE",
            *(f"{identifier(name)} {self._staged_as(name)}" for name in table.columns),
            *(f"UNIQUE ({_listed(each)})" for each in (self.key, *self.indexes)),
        ]
        return f"CREATE TEMPORARY TABLE {STAGE} ({', '.join(parts)}) ENGINE=InnoDB {table.charset}"

    def _staged_as(self, name: str) -> str:
        column = self.table.columns[name]
        return column.type.name if column.auto_increment else self.table.definition_of(name)

    def defer_collisions(self, index: Sequence[str], rows: str) -> str:
        """The row that has such a value now may be gone, or have another, by the end."""
        return (
            f"UPDATE {STAGE} STRAIGHT_JOIN {self._target} ON {_equal(index)} SET {WAITS} = TRUE "
            f"WHERE {rows} AND ({_equal(self.key)}) IS NOT TRUE"
        )

    def merge(self, columns: Collection[str], rows: str) -> list[str]:
        """An upsert would use up an AUTO_INCREMENT number, and fire triggers, for every row."""
        changes, same = [], []
        for name in columns:
            column = self.table.columns[name]
            old, new = f"t.{identifier(name)}", f"{STAGE}.{identifier(name)}"
            if name in self.key and column.type.kind != "text":
                continue
            if column.auto_increment:
                new = f"COALESCE({new}, {old})"
            changes.append(f"{old} = {new}")
            if column.type.kind in ("text", "json", "binary"):
                old, new = f"CAST({old} AS BINARY)", f"CAST({new} AS BINARY)"
            same.append(f"{old} <=> {new}")
        values = ", ".join(f"{STAGE}.{identifier(name)}" for name in columns)
        insert = (
            f"INSERT INTO {identifier(self.table.name)} ({_listed(columns)}) "
            f"SELECT {values} FROM {self._unmatched} AND {rows} ORDER BY {ROW}"
        )
        update = (
            f"UPDATE {self._matched} SET {', '.join(changes)} "
            f"WHERE {rows} AND NOT ({' AND '.join(same)})"
        )
        return [update, insert] if changes else [insert]

    def delete_gone(self, ignore: bool) -> str:
        return (
            f"DELETE {'IGNORE ' * ignore}t FROM {self._target} "
            f"LEFT JOIN {STAGE} ON {_equal(self.key)} WHERE {ROW} IS NULL"
        )

    def count_unwritten(self) -> str:
        return f"SELECT COUNT(*) FROM {self._unmatched} AND {WAITS}"

    def step_aside(self, index: Sequence[str], columns: Collection[str]) -> list[str]:
        """Free the values that waiting rows are to give up, as no unique check can be put off.

        Only one of `columns` may change, since merging the rows will set it right.
        """
        table = self.table
        free = [
            column
            for column in (table.columns[name] for name in index if name in columns)
            if column.type.kind in STAND_INS
            and not (column.name in self.key or column.auto_increment or column.type.choices)
        ]
        if not free:
            return []
        column = min(free, key=lambda c: f"FOREIGN KEY ({identifier(c.name)})" in table.definition)
        name, key = identifier(column.name), ", ".join(f"t.{identifier(n)}" for n in self.key)
        return [
            f"SET @top = (SELECT MAX(v) FROM (SELECT MAX({name}) v FROM {STAGE} "
            f"UNION ALL SELECT MAX({name}) FROM {self._target}) tops)",
            f"UPDATE (SELECT {key}, ROW_NUMBER() OVER () {ROW} FROM {self._matched} WHERE {WAITS} "
            f"AND ({_equal(index)}) IS NOT TRUE) p STRAIGHT_JOIN {self._target} "
            f"ON {_equal(self.key, 'p')} "
            f"SET t.{name} = {STAND_INS[column.type.kind].format(top='@top')}",
        ]
