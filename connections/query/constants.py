"""The parts of a query that have one value: parameters, and expressions without columns."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb

from ...config.errors import Invalid, suggest
from ..duckdb.database import first_line
from ..duckdb.syntax import Tree, descendants, literal, overwrite, spelling, to_tree

Connection = duckdb.DuckDBPyConnection
CLOCKS = (["current_date"], ["current_timestamp"], ["localtimestamp"])


def parsed(sql: str) -> Tree:
    """One expression."""
    item: Tree = to_tree(f"SELECT {sql}")["select_list"][0]
    return item


def bind_parameters(tree: Tree, values: Mapping[str, Any], connection: Connection) -> None:
    """Each becomes a constant in the tree, so it stays a value, and can be pushed down."""
    given = {name.lower(): value for name, value in values.items()}
    for node in [each for each in descendants(tree) if each.get("class") == "PARAMETER"]:
        name = node["identifier"]
        if name.lower() not in given:
            raise Invalid(f"the parameter ${name} has no value; {suggest(name, values)}")
        try:
            overwrite(node, parsed(_as_sql(given[name.lower()], connection)))
        except (duckdb.Error, ValueError) as error:
            raise Invalid(f"the parameter ${name}: {first_line(error)}") from None


def _as_sql(value: Any, connection: Connection) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return " || chr(0) || ".join(map(literal, value.split("\0")))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_as_sql(each, connection) for each in value)}]"
    ((kind, text),) = connection.execute("SELECT typeof($1), $1::VARCHAR", [value]).fetchall()
    return f"CAST({literal(text)} AS {kind})"


class Constant(NamedTuple):
    type: str
    text: str
    microseconds: int | None
    """Since 1970, if it is or spells a time."""


def evaluate(node: Tree, connection: Connection) -> Constant | None:
    """None unless it has the same value for every row, and that is not NULL."""
    if (written := node.get("literal", {})).get("kind") == "INTEGER":  # as a long IN list has
        with suppress(ValueError):
            return Constant("BIGINT", str(int(written["text"])), None)
    for each in descendants(node):
        names = [name.lower() for name in each.get("column_names", ())]
        if each.get("class") == "SUBQUERY" or (names and names not in CLOCKS):
            return None
    try:  # TRY refuses the likes of random()
        ((kind, text, microseconds),) = connection.execute(
            "SELECT typeof(v), v::VARCHAR, TRY(epoch_us(v::VARCHAR::TIMESTAMPTZ)) "
            f"FROM (SELECT TRY({spelling(node | {'alias': ''})}) AS v)"
        ).fetchall()
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException):
        return None
    return None if text is None else Constant(kind, text, microseconds)
