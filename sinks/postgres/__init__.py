"""The `postgres` sink."""

from typing import TYPE_CHECKING

from ...config.postgres import PostgresConnection
from ...connections.tables import TableSink
from ...engine.contracts import Context

if TYPE_CHECKING:
    from .database import PostgresDatabase

MAX_NAME_BYTES = 63
"""The server would cut a longer name short, and so take two names for one."""


def is_name(text: str) -> bool:
    return 0 < len(text.encode(errors="replace")) <= MAX_NAME_BYTES and "\0" not in text


class PostgresSink(TableSink):
    """Writes rows to a PostgreSQL table, such as `orders` or `sales.orders`, and creates the
    table if it is missing."""

    overlaps = True

    connection: PostgresConnection
    """A name from `headrace.yaml`, or a URL."""

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.connection.database}.{self.table}"

    def name_problem(self, table: str) -> str | None:
        if table.count(".") > 1:
            return "expected table or schema.table; the database is named in the connection"
        if any(part.startswith('"') for part in table.split(".")):
            return "write the name without quotes; its case is kept"
        if not all(map(is_name, table.split("."))):
            return f"the name of a table or a schema has 1 to {MAX_NAME_BYTES} bytes, and no NUL"
        return None

    def connect(self, context: Context) -> "PostgresDatabase":
        from .database import PostgresDatabase

        return PostgresDatabase(self.connection, context.status.warn, self.replaces)
