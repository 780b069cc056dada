"""What a table is, in any database."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...config.types import ColumnType

OURS = "Created by Headrace"
"""The comment on such a table."""


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: ColumnType
    """What fits in it. Every value is checked against this before the server sees it."""
    sql_type: str
    nullable: bool = True
    has_default: bool = False
    """It gets something other than NULL when a row leaves it out."""
    auto_increment: bool = False
    """A null asks for a number."""
    comment: str = ""
    indexed: bool = False
    """It is in an index other than the primary key, or something else keeps its type fixed."""
    collation: str | None = None
    """Set if texts that differ may be equal in it."""
    refers: bool = False
    """It is a foreign key."""
    is_large: bool = False
    """A temporary table could have no index on it."""
    is_flag: bool = False
    """An integer column that stands for a boolean."""

    @property
    def required(self) -> bool:
        return not (self.nullable or self.has_default)


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, TableColumn]
    """Without generated columns, which cannot be written."""
    unique_keys: Sequence[frozenset[str | None]] = ()
    """The primary key is first. None stands for a part of a column, or an expression."""
    generated: frozenset[str] = frozenset()
    ours: bool = False
    is_linked: bool = False
    """It has triggers or foreign keys, as far as we may see them."""
    refers_to_itself: bool = False
    has_checks: bool = True
    """The server may refuse a row that fits its columns and has a key of its own."""
    definition: str = ""
    """Whatever else its database wants to keep about it."""
    created_as: str | None = None
    """Its own spelling, without the schema, where names that differ in case mean one table."""

    @property
    def rows_are_independent(self) -> bool:
        """Rows with different keys give the same table in whichever order they are written."""
        numbered = any(column.auto_increment for column in self.columns.values())
        return len(self.unique_keys) <= 1 and not numbered and not self.is_linked

    @property
    def primary_key(self) -> list[str]:
        """Or the first unique index that could be one."""
        key = self.unique_keys[0] if self.unique_keys else frozenset()
        names = [
            name for name, column in self.columns.items() if name in key and not column.nullable
        ]
        return names if len(names) == len(key) else []

    @property
    def required(self) -> set[str]:
        return {name for name, column in self.columns.items() if column.required}


class Target(NamedTuple):
    """A table, and how it is written. The names are those of its columns."""

    table: Table
    mode: str
    key: Sequence[str] = ()
    version: str | None = None
