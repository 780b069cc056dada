"""The keys that the query tasks and the query triggers share."""

from abc import abstractmethod
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, ValidationInfo, model_validator

from ...config.expressions import Rendered, is_template
from ...config.expressions.sql_tokens import Dialect
from ...config.model import UNSET_SECRET, Model, TimeZone, Value, explain, refuse
from ...config.secrets import conceal
from .script import only_reads, sample
from .session import Session

FetchType = Literal["NONE", "FETCH", "FETCH_ONE", "STORE"]


class DatabaseKeys(Model):
    """Where a database is. Each database declares `connection` and `url` again, as it has them."""

    example: ClassVar[str]
    """Of a `url`."""

    connection: Any = None
    url: str | None = Field(None, repr=False)
    username: str | None = None
    """In place of the one in the URL."""
    password: str | None = Field(None, repr=False)
    """In place of the one in the URL."""

    _at_url: Any = PrivateAttr(None)

    @classmethod
    @abstractmethod
    def at_url(cls, url: str, context: Any) -> Any:
        """The connection that a `url` stands for. Raises `ValueError`."""

    @model_validator(mode="after")
    def _find_database(self, info: ValidationInfo) -> Self:
        self._require_place()
        if self.url is None or self.url == UNSET_SECRET:
            return self
        if isinstance(self.url, Rendered) or not is_template(self.url):
            try:
                self._at_url = self.at_url(self.url, info.context)
            except ValueError as error:
                refuse(explain(error) if isinstance(error, ValidationError) else str(error), "url")
        return self

    def _require_place(self) -> None:
        if (self.connection is None) == (self.url is None):
            refuse(f"give either 'connection' or a 'url' such as {self.example}")

    @cached_property
    def server_keys(self) -> dict[str, Any]:
        """The fields of the connection, with our login. Once the expressions are rendered."""
        keys: dict[str, Any] = dict(self._at_url or self.connection or {})
        keys["username"] = self.username or keys["username"]
        keys["password"] = conceal(self.password) if self.password else keys["password"]
        return keys


class QueryKeys(DatabaseKeys):
    templates = frozenset({"sql", "after_sql"})
    dialect: ClassVar[Dialect]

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
    """The time zone of the session."""

    @abstractmethod
    def session(self) -> AbstractAsyncContextManager[Session]:
        """As JDBC would open it. On leaving, what is not committed is rolled back, and what still
        runs is stopped."""

    @cached_property
    def only_reads(self) -> bool:
        return not self.after_sql and only_reads(self.sql, self.dialect)

    @property
    def fetching(self) -> FetchType:
        if self.fetch_one:
            return "FETCH_ONE"
        return "STORE" if self.store else "FETCH" if self.fetch else self.fetch_type

    def require_one_statement(self, advice: str) -> None:
        """Where that can be told before there are variables."""
        if len(sample(self.sql, self.dialect)) > 1:
            refuse(f"expected one statement; {advice}", "sql")
