"""Where a PostgreSQL server is, and how to log in to it."""

from typing import Annotated

from .connection import EXAMPLES, Connection
from .naming import named_or_given


class PostgresServer(Connection):
    """A `postgres://` URL, or these keys."""


PostgresConnection = Annotated[
    PostgresServer, named_or_given(PostgresServer, "postgres", EXAMPLES["postgres"])
]
