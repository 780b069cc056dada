"""The keys of the PostgreSQL tasks and of the query trigger."""

from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from ...config.expressions.sql_tokens import POSTGRES
from ...config.model import TimeZone
from ...config.postgres import JDBC_EXAMPLE, PostgresConnection, PostgresServer, tls_of
from ...config.secrets import conceal
from ..databases.keys import DatabaseKeys, QueryKeys

if TYPE_CHECKING:
    from .session import Session

SslMode = Literal["DISABLE", "ALLOW", "PREFER", "REQUIRE", "VERIFY_CA", "VERIFY_FULL"]


class PostgresPlace(DatabaseKeys):
    example = JDBC_EXAMPLE

    connection: PostgresConnection | None = None
    """A name from `headrace.yaml`, or a URL."""
    url: str | None = Field(None, repr=False)
    """In place of `connection`: `jdbc:postgresql://host:port/database`."""
    ssl: bool = False
    """Use TLS and verify the server, unless `sslMode` says otherwise."""
    ssl_mode: SslMode | None = None
    """In place of the URL's `sslmode`."""
    ssl_root_cert: str | None = Field(None, repr=False)
    """The certificate authority to trust, as PEM text."""
    ssl_cert: str | None = Field(None, repr=False)
    """A client certificate, as PEM text."""
    ssl_key: str | None = Field(None, repr=False)
    """Its key, as PEM text."""
    ssl_key_password: str | None = Field(None, repr=False)
    """Of that key."""

    @classmethod
    def at_url(cls, url: str, context: Any) -> PostgresServer:
        return PostgresServer.of(url, context)

    @cached_property
    def server(self) -> PostgresServer:
        """Once the expressions are rendered."""
        given: dict[str, Any] = {
            "ca": self.ssl_root_cert,
            "cert": self.ssl_cert,
            "key": self.ssl_key and conceal(self.ssl_key),
            "key_password": self.ssl_key_password and conceal(self.ssl_key_password),
        }
        keys = self.server_keys | {name: value for name, value in given.items() if value}
        if self.ssl_mode:
            keys["tls"] = tls_of(self.ssl_mode, keys["url"], bool(keys["ca"] or keys["ca_file"]))
        elif self.ssl:
            keys["tls"] = keys["tls"] or "verify"
        return PostgresServer.model_construct(**keys)

    def connect(self, zone: str | None = None) -> "AbstractAsyncContextManager[Session]":
        from .session import Session

        return Session.opened(self.server, read_only=False, zone=zone or "UTC", seconds=None)


class PostgresKeys(PostgresPlace, QueryKeys):
    dialect = POSTGRES

    time_zone_id: TimeZone | None = None
    """The time zone of the session. The default is UTC."""

    def session(self) -> "AbstractAsyncContextManager[Session]":
        return self.connect(self.time_zone_id)
