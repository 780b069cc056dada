"""The statements that create a table, and add and widen its columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow.compute as pc

from ...config import types
from ...config.types import ColumnType
from ...connections.mysql.client import identifier
from ...engine import cells
from ...engine.rows import Rows, find_name, fold
from .spelling import respelling
from .table import OURS, Table
from .widening import Inferred, widen

MAX_COLUMNS = 190
"""Any column may become LONGTEXT, and an InnoDB row has room for few more of those."""
MAX_KEY_CHARS = 760
COLUMN_NAME = re.compile(
    r"(?!(?:DB_ROW_ID|DB_TRX_ID|DB_ROLL_PTR|FTS_DOC_ID)\Z)[^\0\U00010000-\U0010ffff]{1,64}(?<!\s)",
    re.IGNORECASE,
)
SQL_TYPES = {
    "null": "LONGTEXT CHARACTER SET utf8mb4",
    "text": "LONGTEXT CHARACTER SET utf8mb4",
    "binary": "LONGBLOB",
    "time": "TIME(6)",
    "timestamp": "DATETIME(6)",
    "timestamptz": "DATETIME(6)",
}


class Wanted(NamedTuple):
    type: ColumnType
    comment: str
    """Empty for a declared type, which never changes."""


def name_problem(field: str, taken: Collection[str]) -> str | None:
    """Why a field that matches none of these columns cannot become one beside them."""
    if not COLUMN_NAME.fullmatch(field):
        return "MySQL allows no column of this name"
    if not field.isascii() and _loosely(field) in map(_loosely, taken):
        return "MySQL takes this name for that of another column"
    return None


def _loosely(name: str) -> str:
    return "".join(character.upper().lower()[0] for character in name)


@dataclass(frozen=True)
class Evolution:
    name: str
    key: Sequence[str]
    needed: Sequence[str]
    """The key and the version."""
    declared: Mapping[str, ColumnType]
    mariadb: bool

    def statements(self, table: Table | None, rows: Rows, may_add: bool) -> list[str]:
        """What must run before these rows can be written. There may be more afterwards."""
        existing = table.columns if table else {}
        inferred = {name: Inferred.of(column) for name, column in existing.items()}
        for name, each in inferred.items():
            if each and each.respelling:
                return self._finish_respelling(name, each, each.respelling)
        # A row that will be a dead letter must leave no mark on the table.
        rows = self._with_needed(rows)
        taken = [*existing, *(table.generated if table else ())]
        added: list[str] = []
        if may_add or table is None:
            rows, added = _new_columns(rows, taken)
        if table is None and not may_add:  # the first record decides, however many came with it
            rows, added = _new_columns(rows.slice(0, 1), taken)
        # An index could not follow a column into LONGTEXT.
        fixed = dict.fromkeys(name for name, column in existing.items() if column.indexed)
        wanted = self._wanted(inferred | fixed, added, rows)
        if not wanted:
            return []
        definitions = {name: self._define(name, *each) for name, each in wanted.items()}
        if table is None:
            return [self._create(definitions)]
        changes = (f"{'ADD' if n in added else 'MODIFY'} {sql}" for n, sql in definitions.items())
        return [f"ALTER TABLE {identifier(self.name)} {', '.join(changes)}"]

    def _with_needed(self, rows: Rows) -> Rows:
        for name in self.needed:
            spellings = [c.values for f, c in rows.columns.items() if fold(f) == fold(name)]
            rows = (
                rows.filter(pc.coalesce(*spellings).is_valid()) if spellings else rows.slice(0, 0)
            )
        return rows

    def _wanted(
        self, existing: Mapping[str, Inferred | None], added: Sequence[str], rows: Rows
    ) -> dict[str, Wanted]:
        """The columns that must be added or changed. None stands for one that never changes."""
        stored = {**existing, **dict.fromkeys(added, Inferred(types.NULL))}
        wanted: dict[str, Wanted] = {}
        for field, column in rows.present().items() if len(rows) else ():
            name = find_name(field, stored)
            # Of two fields for one column, the second waits until the first has its change.
            if name is None or name in wanted or (before := stored[name]) is None:
                continue
            if name in added and self.declared.get(field) == column.type:
                wanted[name] = Wanted(column.type, "")
                continue
            new = widen(before, column)
            if new != before or name in added:
                wanted[name] = Wanted(new.type, new.comment)
        return wanted

    def _create(self, definitions: Mapping[str, str]) -> str:
        parts = list(definitions.values())
        if self.key:
            key = (identifier(find_name(name, definitions) or name) for name in self.key)
            parts.append(f"PRIMARY KEY ({', '.join(key)})")
        return (
            f"CREATE TABLE {identifier(self.name)} ({', '.join(parts)}) "
            f"ENGINE=InnoDB CHARSET=utf8mb4 COMMENT='{OURS}'"
        )

    def _finish_respelling(self, name: str, inferred: Inferred, old_kind: str) -> list[str]:
        column, table = identifier(name), identifier(self.name)
        finished = self._define(name, inferred.type, inferred._replace(respelling=None).comment)
        return [
            f"UPDATE {table} SET {column} = {respelling(column, old_kind, inferred.places.padded)}",
            f"ALTER TABLE {table} MODIFY {finished}",
        ]

    def _define(self, name: str, column_type: ColumnType, comment: str) -> str:
        if find_name(name, self.key) is None:
            return f"{identifier(name)} {_sql_type(column_type)} COMMENT '{comment}'"
        return f"{identifier(name)} {self._key_type(column_type)} NOT NULL COMMENT '{comment}'"

    def _key_type(self, column_type: ColumnType) -> str:
        room = MAX_KEY_CHARS // len(self.key)
        if column_type.kind == "binary":
            return f"VARBINARY({room})"
        if column_type.kind not in ("text", "json"):
            return _sql_type(column_type)
        # Keys that differ in case, in accents or in trailing spaces stay different.
        exact = "utf8mb4_nopad_bin" if self.mariadb else "utf8mb4_0900_bin"
        return f"VARCHAR({min(column_type.max_chars or room, MAX_KEY_CHARS)}) COLLATE {exact}"


def _sql_type(column_type: ColumnType) -> str:
    kind, limit = column_type.kind, column_type.max_chars
    if kind == "decimal":
        return f"DECIMAL({column_type.digits + column_type.scale},{column_type.scale})"
    if kind == "integer":
        return "BIGINT" if column_type.low < 0 else "BIGINT UNSIGNED"
    if limit and limit <= MAX_KEY_CHARS:
        return f"VARCHAR({limit})"
    return SQL_TYPES.get(kind, kind.upper())


def _new_columns(rows: Rows, taken: Sequence[str]) -> tuple[Rows, list[str]]:
    """The rows whose every value can have a column, and the columns to add for them."""
    new = [field for field in rows.present() if find_name(field, taken) is None]
    if not len(rows) or not new:
        return rows, []
    if (added := _fitting_names(new, taken)) is not None:
        return rows, added
    # Row by row, so that one record with a thousand fields does not use up the table.
    fields: dict[int, list[str]] = {}
    for field in new:
        for index in cells.where(rows.columns[field].values.is_valid()):
            fields.setdefault(index, []).append(field)
    added, refused = [], []
    for index in sorted(fields):
        if (more := _fitting_names(fields[index], [*taken, *added])) is None:
            refused.append(index)
        added += more or []
    return rows.without(refused), added


def _fitting_names(fields: Sequence[str], taken: Sequence[str]) -> list[str] | None:
    """The columns to add for these fields. None unless all of them can be added."""
    names = list(taken)
    for field in fields:
        if find_name(field, names) is None:
            if len(names) >= MAX_COLUMNS or name_problem(field, names):
                return None
            names.append(field)
    return names[len(taken) :]
