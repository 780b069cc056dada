"""The `duckdb` source."""

from ..config.duckdb import DuckDbConnection
from ..config.expressions.sql_tokens import DUCKDB
from ..connections.databases.source import QuerySource
from ..connections.duckdb_file.reach import FileInReach, Reach
from ..engine.contracts import Context


class DuckDbSource(QuerySource):
    """Streams the result of a query, for each event. A `duckdb` stage with a `query` is this."""

    dialect = DUCKDB

    connection: DuckDbConnection
    """A name from `headrace.yaml`, or a URL."""

    def database(self, context: Context) -> FileInReach:
        return FileInReach.of(self.connection, Reach.of_flow(context))
