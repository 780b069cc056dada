"""The `mysql` sink."""

from typing import TYPE_CHECKING

from ...config.connection import MySqlConnection
from ...connections.tables import TableSink
from ...engine.contracts import Context

if TYPE_CHECKING:
    from .database import MySqlDatabase

MAX_NAME = 64


class MySqlSink(TableSink):
    """Writes rows to a MySQL or MariaDB table, and creates the table if it is missing."""

    overlaps = True

    connection: MySqlConnection
    """A name from `headrace.yaml`, or a URL."""

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.connection.database}.{self.table}"

    def name_problem(self, table: str) -> str | None:
        if "." in table:
            return "name the database in the connection, and only the table here"
        if len(table) > MAX_NAME:
            return f"a table's name has at most {MAX_NAME} characters"
        # The name is also that of a file, in which other characters take up to five bytes.
        file_bytes = sum(
            1 if each.isascii() and (each.isalnum() or each == "_") else 5 for each in table
        )
        if table != table.rstrip() or "\0" in table or max(table) > "\uffff" or file_bytes > 250:
            return "MySQL allows no table of this name"
        return None

    def connect(self, context: Context) -> "MySqlDatabase":
        from .database import MySqlDatabase

        return MySqlDatabase(self.connection, context.status.warn, self.replaces)
