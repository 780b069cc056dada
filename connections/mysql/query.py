"""The keys that the MySQL tasks and the query trigger share."""

from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, ValidationInfo, model_validator

from ...config.connection import MySqlConnection
from ...config.expressions import Rendered, is_template
from ...config.jdbc import EXAMPLE, Server
from ...config.model import UNSET_SECRET, Model, TimeZone, Value, explain, refuse
from ...config.secrets import conceal
from .script import sample

FetchType = Literal["NONE", "FETCH", "FETCH_ONE", "STORE"]


class QueryKeys(Model):
    templates = frozenset({"sql", "after_sql"})

    connection: MySqlConnection | None = None
    """A name from `headrace.yaml`, or a URL."""
    url: str | None = Field(None, repr=False)
    """In place of `connection`: `jdbc:mysql://host:port/database`. The database is optional."""
    username: str | None = None
    """In place of the one in the URL."""
    password: str | None = Field(None, repr=False)
    """In place of the one in the URL."""
    sql: str
    """Each `{{ }}` in it stays a value."""
    after_sql: str | None = Field(None, alias="afterSQL")
    """Runs after `sql`, in one transaction with it."""
    parameters: dict[str, Value] | None = None
    """The values of `:name` in the SQL."""
    fetch_type: FetchType = "NONE"
    """`FETCH` outputs `rows`, `FETCH_ONE` the first as `row`, and `STORE` a row file as `uri`."""
    fetch: bool = False
    """The older way to say `fetchType: FETCH`."""
    fetch_one: bool = False
    """The older way to say `fetchType: FETCH_ONE`."""
    store: bool = False
    """The older way to say `fetchType: STORE`."""
    fetch_size: int = 10_000
    """It makes no difference: a result is always streamed."""
    time_zone_id: TimeZone | None = None
    """The zone of the server's clock, where the server only calls it `SYSTEM`."""

    _server: Server | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _find_server(self, info: ValidationInfo) -> Self:
        if (self.connection is None) == (self.url is None):
            refuse(f"give either 'connection' or a 'url' such as {EXAMPLE}")
        if self.url is None or self.url == UNSET_SECRET:
            return self
        if isinstance(self.url, Rendered) or not is_template(self.url):
            try:
                self._server = Server.of(self.url, info.context)
            except ValueError as error:
                refuse(explain(error) if isinstance(error, ValidationError) else str(error), "url")
        return self

    @cached_property
    def server(self) -> Server:
        """Once the expressions are rendered."""
        keys: dict[str, Any] = dict(self._server or self.connection or {})
        keys["username"] = self.username or keys["username"]
        keys["password"] = conceal(self.password) if self.password else keys["password"]
        keys["server_timezone"] = self.time_zone_id or keys.get("server_timezone")
        return Server.model_construct(**keys)

    @property
    def fetching(self) -> FetchType:
        if self.fetch_one:
            return "FETCH_ONE"
        return "STORE" if self.store else "FETCH" if self.fetch else self.fetch_type

    def require_one_statement(self, advice: str) -> None:
        """Where that can be told before there are variables."""
        if len(sample(self.sql)) > 1:
            refuse(f"expected one statement; {advice}", "sql")
