"""The keys of the MySQL tasks and of the query trigger."""

from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any

from pydantic import Field

from ...config.connection import MySqlConnection
from ...config.expressions.sql_tokens import MYSQL
from ...config.jdbc import EXAMPLE, Server
from ...config.model import TimeZone
from ..databases.keys import QueryKeys
from ..databases.session import Session


class MySqlKeys(QueryKeys):
    dialect = MYSQL
    example = EXAMPLE

    connection: MySqlConnection | None = None
    """A name from `headrace.yaml`, or a URL."""
    url: str | None = Field(None, repr=False)
    """In place of `connection`: `jdbc:mysql://host:port/database`. The database is optional."""
    time_zone_id: TimeZone | None = None
    """The zone of the server's clock, where the server only calls it `SYSTEM`."""

    @classmethod
    def at_url(cls, url: str, context: Any) -> Server:
        return Server.of(url, context)

    @cached_property
    def server(self) -> Server:
        """Once the expressions are rendered."""
        keys: dict[str, Any] = dict(self.server_keys)
        keys["server_timezone"] = self.time_zone_id or keys.get("server_timezone")
        return Server.model_construct(**keys)

    def session(self) -> AbstractAsyncContextManager[Session]:
        from .session import JdbcSession

        return JdbcSession.opened(self.server, read_only=False)
