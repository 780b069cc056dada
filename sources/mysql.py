"""The `mysql` source."""

from ..config.connection import MySqlConnection
from ..config.expressions.sql_tokens import MYSQL
from ..connections.databases.source import QuerySource


class MySqlSource(QuerySource):
    """Streams the result of a query, for each event. A `mysql` stage with a `query` is this."""

    dialect = MYSQL

    connection: MySqlConnection
    """A name from `headrace.yaml`, or a URL."""
