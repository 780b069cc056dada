"""The `mysql` sink."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal, Self

from pydantic import Field, model_validator

from ...config.connection import MySqlConnection
from ...config.model import Texts, refuse
from ...engine.contracts import Context, ReplacingSink, Writer

Mode = Literal["append", "upsert", "patch", "ignore", "replace"]


class MySqlSink(ReplacingSink):
    """Writes rows to a MySQL or MariaDB table, and creates the table if it is missing."""

    guarantee = "exactly once: rows and positions commit in one transaction"
    overlaps = True

    connection: MySqlConnection
    """A name from `headrace.yaml`, or a URL."""
    table: str = Field(min_length=1, max_length=64)
    """A table in the connection's database."""
    key: Texts = []
    """The columns that identify a row. They must be the primary key or a unique index."""
    mode: Mode | None = None
    """`append` without a key, `upsert` with one. `patch` changes only the fields that a record
    has. `ignore` keeps the row that is there. `replace` makes the table hold just the rows of
    each file or query, all at once."""
    version: str | None = None
    """Change a row only if this column is greater in the record than in the row."""
    deletes: bool = False
    """Delete the row of each Kafka tombstone's key. Otherwise tombstones are filtered."""
    unknown_fields: Literal["deadLetter", "add", "ignore"] | None = None
    """What a field without a column does. The default is `add` on a table that Headrace
    created, and `deadLetter` on yours."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.write_mode not in ("append", "replace") and not self.key:
            refuse(f"mode: {self.mode} needs a key", "mode")
        if self.version and self.write_mode not in ("upsert", "patch"):
            refuse("version needs a key, and the mode upsert or patch", "version")
        if self.deletes and self.replaces:
            refuse("mode: replace already deletes the rows that a snapshot lacks", "deletes")
        if self.deletes and not self.key:
            refuse("deletes needs a key", "deletes")
        if "." in self.table:
            refuse("name the database in the connection, and only the table here", "table")
        return self

    @property
    def write_mode(self) -> Mode:
        return self.mode or ("upsert" if self.key else "append")

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.connection.database}.{self.table}"

    @property
    def replaces(self) -> bool:
        return self.mode == "replace"

    @property
    def delete_key(self) -> Sequence[str]:
        return self.key if self.deletes else ()

    @property
    def order_matters(self) -> bool:
        return self.deletes or (self.write_mode in ("upsert", "patch") and not self.version)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Writer]:
        from .replacing import SnapshotWriter
        from .writer import TableWriter

        writer = (SnapshotWriter if self.replaces else TableWriter)(self, context)
        try:
            yield writer
            await writer.client.quit()
        finally:
            writer.client.close()
