"""From a connection's name and some SQL to an answer."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from pydantic import ValidationError

from ...config.errors import Invalid, suggest
from ...config.model import Loading, Model, explain
from ...config.settings import SETTINGS_FILE, Settings
from ..databases.session import SESSIONS
from ..query import Answer, Progress, QueryOptions, Reach, open_query
from .parameters import for_database, for_topics

KINDS = ("kafka", *SESSIONS)

Given = str | Mapping[str, Any] | None
"""A name, a URL, or a URL with keys beside it. None stands for the project's only connection."""


def choose(given: Given, options: Mapping[str, Any], reach: Reach) -> Model | None:
    """What `ask` takes. `options` say how topics are read, with the keys that flows use."""
    loading = Loading(reach.root, reach.connections)
    try:
        connection = _connection(given, loading)
        if _kind(connection) == "kafka":
            return QueryOptions.model_validate(
                {**options, "connection": connection}, context=loading
            )
    except ValidationError as error:
        raise Invalid(explain(error)) from None
    if connection and _kind(connection) not in KINDS:
        raise Invalid("expected a connection to Kafka, MySQL, PostgreSQL or DuckDB")
    if options:
        raise Invalid(f"{min(options)} is for Kafka's topics, and the query is not sent to Kafka")
    return connection


def ask(
    sql: str, on: Model | None, reach: Reach, parameters: Mapping[str, Any], progress: Progress
) -> AbstractAsyncContextManager[Answer]:
    """In the SQL, `:name` stands for a parameter."""
    if _kind(on) in SESSIONS:
        values = for_database(parameters, _kind(on))
    else:
        sql, values = for_topics(sql, parameters)
    return open_query(sql, on, reach, values, progress)


def left_out(progress: Progress) -> str:
    """The records that could not be decoded, if there were any."""
    if not progress.skipped:
        return ""
    return f"skipped {counted(progress.skipped, 'record')}, such as {progress.first_skipped}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _kind(connection: object) -> str:
    return str(getattr(connection, "kind", ""))


def _connection(given: Given, loading: Loading) -> Model | None:
    named: Mapping[str, Model] = loading.connections
    fitting = sorted(name for name, each in named.items() if _kind(each) in KINDS)
    if given is None:
        if len(fitting) > 1:
            raise Invalid(f"say which connection the query is for: {', '.join(fitting)}")
        return named[fitting[0]] if fitting else None
    if isinstance(given, str) and given in named:
        return named[given]
    if isinstance(given, str) and ":" not in given and "{{" not in given:
        hint = suggest(given, fitting) if fitting else "give a URL, such as kafka://host:9092"
        raise Invalid(f"{SETTINGS_FILE} has no connection '{given}'; {hint}")
    # As a setting, so that a secret in its URL is filled in before its scheme is looked at.
    settings = Settings.model_validate({"connections": {"connection": given}}, context=loading)
    return settings.connections["connection"]
