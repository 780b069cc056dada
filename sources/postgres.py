"""The `postgres` source."""

from ..config.expressions.sql_tokens import POSTGRES
from ..config.postgres import PostgresConnection
from ..connections.databases.source import QuerySource


class PostgresSource(QuerySource):
    """Streams the result of a query, for each event. A `postgres` stage with a `query` is this."""

    dialect = POSTGRES

    connection: PostgresConnection
    """A name from `headrace.yaml`, or a URL."""
