"""What went wrong with PostgreSQL, told without the values of records."""

import ssl

import asyncpg

from ...config.errors import Outage
from ...config.postgres import PostgresServer
from ..withholding import StatementRefused

NO_PRIVILEGE = "42501"
NO_SUCH_TABLE = "42P01"
NO_SUCH_DATABASE = "3D000"
LOCK_TIMEOUT = "55P03"
QUOTES_NO_VALUE = (
    *("08", "53", "57", "58"),  # the connection, resources, shutdown
    *("28", NO_PRIVILEGE),  # access
    *("25", "40", LOCK_TIMEOUT),  # read-only, deadlocks and locks
    *(NO_SUCH_DATABASE, "3F000", NO_SUCH_TABLE, "54"),  # definitions and limits
)
"""The starts of the SQLSTATEs whose messages are known to hold nothing of a record."""


class ServerError(StatementRefused):
    def __init__(
        self, server: PostgresServer, code: str, reason: str, fields: dict[str, str] | None = None
    ) -> None:
        super().__init__(f"PostgreSQL at {server}: {reason} (SQLSTATE {code})")
        self.server, self.code, self.reason = server, code, reason
        self.quotes_no_value = code.startswith(QUOTES_NO_VALUE)
        self.fields = fields or {}
        """Such as `detail`, `context` and `column_name`. They may quote a whole row."""

    def saying(self, reason: str) -> "ServerError":
        return ServerError(self.server, self.code, reason)


class TlsFailed(Outage):
    """The server does not offer TLS, or its certificate is not trusted."""


def translated(server: PostgresServer, error: BaseException) -> Outage:
    # A FATAL error comes as the cause of a lost connection.
    cause = error.__cause__ if isinstance(error.__cause__, asyncpg.PostgresError) else error
    if isinstance(cause, asyncpg.PostgresError) and getattr(cause, "severity", None):
        return ServerError(server, cause.sqlstate, cause.message, cause.as_dict())
    if isinstance(error, ssl.SSLError):
        reason = getattr(error, "verify_message", None) or error.strerror
        advice = "Give the connection a caFile, or set tls to verifyCa, unverified or off"
        return TlsFailed(f"PostgreSQL at {server}: TLS failed: {reason}. {advice}")
    if "rejected SSL upgrade" in str(error):
        advice = "To do without, add sslmode=disable"
        return TlsFailed(f"PostgreSQL at {server}: the server does not offer TLS. {advice}")
    return Outage(f"PostgreSQL at {server}: {_describe(error)}")


def _describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, asyncpg.ConnectionDoesNotExistError) or "is closed" in str(error):
        return "the connection was lost"
    return str(error)
