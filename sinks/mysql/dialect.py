"""MySQL's limits and spellings, and the statements that create and alter tables."""

import re
from collections.abc import Callable, Collection, Sequence

from ...config.types import ColumnType
from ...connections.mysql.client import identifier, literal
from ...connections.tables.contracts import Dialect
from ...connections.tables.evolve import Change, Wanted
from ...connections.tables.table import OURS
from .spelling import respelling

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


class MySqlDialect(Dialect):
    name = "MySQL"
    max_columns = 190  # any may become LONGTEXT, and an InnoDB row has room for few more of those
    keeps_nan = False
    on_conflict = "ON DUPLICATE KEY UPDATE"
    incoming = "VALUES({})"

    def __init__(self, is_mariadb: Callable[[], bool]) -> None:
        self._is_mariadb = is_mariadb

    def identifier(self, name: str) -> str:
        return identifier(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def binary(self, digits: str) -> str:
        return f"X'{digits}'"

    def name_problem(self, field: str, taken: Collection[str]) -> str | None:
        if not COLUMN_NAME.fullmatch(field):
            return "MySQL allows no column of this name"
        if not field.isascii() and _loosely(field) in map(_loosely, taken):
            return "MySQL takes this name for that of another column"
        return None

    def create_positions(self, name: str, comment: str) -> Sequence[str]:
        return [
            f"CREATE TABLE IF NOT EXISTS {name} (id BINARY(32) PRIMARY KEY, "
            "target VARCHAR(64) NOT NULL, flow VARCHAR(255) NOT NULL, sink VARCHAR(255) NOT NULL, "
            "stream TEXT NOT NULL, epoch BIGINT NOT NULL, next_offset BIGINT NOT NULL, "
            "mark LONGTEXT NOT NULL, KEY (target)) "
            f"ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin COMMENT='{comment}'"
        ]

    def alter(self, change: Change) -> Sequence[str]:
        table, statements, altered = identifier(change.name), [], dict(change.altered)
        for name, inferred in change.respelled.items():
            spelled = respelling(
                identifier(name), inferred.respelling or "", inferred.places.padded
            )
            statements.append(f"UPDATE {table} SET {identifier(name)} = {spelled}")
            altered[name] = Wanted(inferred.type, inferred).respelled
        key = change.key
        added, changed = (
            [
                self._define(name, each, len(key) if name in key else 0)
                for name, each in part.items()
            ]
            for part in (change.added, altered)
        )
        if change.table is None:
            primary = [f"PRIMARY KEY ({self.listed(key)})"] if key else []
            return [
                f"CREATE TABLE {table} ({', '.join(added + primary)}) "
                f"ENGINE=InnoDB CHARSET=utf8mb4 COMMENT='{OURS}'"
            ]
        parts = [*(f"MODIFY {each}" for each in changed), *(f"ADD {each}" for each in added)]
        return [*statements, f"ALTER TABLE {table} {', '.join(parts)}"]

    def _define(self, name: str, wanted: Wanted, key_columns: int) -> str:
        """`key_columns` is how many the key has, if this is one of them."""
        sql = _sql_type(wanted.type)
        if key_columns:
            sql = f"{self._key_type(wanted.type, MAX_KEY_CHARS // key_columns)} NOT NULL"
        return f"{identifier(name)} {sql} COMMENT '{wanted.comment}'"

    def _key_type(self, column_type: ColumnType, room: int) -> str:
        if column_type.kind == "binary":
            return f"VARBINARY({room})"
        if column_type.kind not in ("text", "json"):
            return _sql_type(column_type)
        # Keys that differ in case, in accents or in trailing spaces stay different.
        exact = "utf8mb4_nopad_bin" if self._is_mariadb() else "utf8mb4_0900_bin"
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


def _loosely(name: str) -> str:
    return "".join(character.upper().lower()[0] for character in name)
