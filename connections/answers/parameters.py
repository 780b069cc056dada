"""`:name` in SQL."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from ...config.errors import Invalid, suggest
from ...config.expressions import ExpressionError
from ...config.expressions.sql import bind_parameters, split_statements
from ...config.expressions.sql_tokens import DIALECTS, DUCKDB, Token, tokens
from ..query import check


def for_topics(sql: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The SQL with DuckDB's own `$name`, and the values that it uses."""
    found = [Token("space", ""), *tokens(sql, DUCKDB)]
    names = {
        at: after.text
        for at, (before, token, after) in enumerate(
            zip(found, found[1:], found[2:], strict=False), 1
        )
        if token.text == ":" and _is_apart(before) and after.text.isidentifier()
    }
    given = _by_name(parameters).keys()
    sql = "".join("$" if names.get(at) in given else each.text for at, each in enumerate(found))
    try:
        used = check(sql)
    except Invalid as error:
        # Only now, since the colon may be DuckDB's own, as in list[:n].
        if missing := {*names.values()} - given:
            raise Invalid(f"{error}; no value was given for :{min(missing)}") from None
        raise
    for name in sorted(used - given):
        raise Invalid(f"the parameter ${name} is missing; {suggest(name, parameters)}")
    return sql, {name: _native(name, parameters[name]) for name in used}


def for_database(parameters: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """As values that have literals in SQL."""
    given = _by_name(parameters).items()
    return {name: _spelled(name, _native(name, value), kind) for name, value in given}


def statements(sql: str, parameters: Mapping[str, Any], kind: str) -> list[str]:
    dialect, values = DIALECTS[kind], for_database(parameters, kind)
    try:
        return split_statements(bind_parameters(sql, values, dialect) if values else sql, dialect)
    except ExpressionError as error:
        raise Invalid(str(error)) from None


def _is_apart(before: Token) -> bool:
    """The colon after it is not the one in `{'a':b}` or `list[1:n]`."""
    return before.kind in ("space", "mark", "comment")


def _by_name(parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(parameters, Mapping):
        raise Invalid("parameters go by name: write :day in the SQL, and pass {'day': …}")
    return parameters


def _native(name: str, value: Any) -> Any:
    """Without the wrappers of Arrow and NumPy."""
    match value:
        case None | str() | int() | bytes() | dict():
            return value
        case float() | Decimal() if math.isfinite(value):
            return value
        case date() | time() if value == value:  # pandas' NaT is a datetime too
            return value
        case UUID():
            return str(value)
        case list() | tuple():
            return [_native(name, item) for item in value]
        case pa.Scalar():
            return _native(name, value.as_py())
        case object(dtype=object(kind="b" | "i" | "u" | "f"), tolist=listed):  # NumPy's numbers
            return _native(name, listed())
    raise Invalid(f"the parameter :{name} is no value that SQL has: {type(value).__name__}")


def _spelled(name: str, value: Any, kind: str) -> Any:
    match value:
        case datetime():
            moment = value.astimezone(UTC) if value.tzinfo else value
            return moment.replace(tzinfo=None).isoformat(" ")
        case date() | time():
            return value.isoformat()
        case list():
            return [_spelled(name, item, kind) for item in value]
        case bytes():
            call = f"decode(:{name}, 'hex')" if kind == "postgres" else f"unhex(:{name})"
            raise Invalid(f"the parameter :{name} is bytes; pass its .hex() to {call}")
    return value
