"""A query as DuckDB's own syntax tree: parsing it, refusing what is unsafe, and writing it back."""

import copy
import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from ...config.errors import suggest
from .database import connect, functions

INPUT = "rows"
RECORD = "__record"
SPECIAL_FORMS = {"unnest", "unlist", "date"}
TABLE_FUNCTIONS = {"unnest", "range", "generate_series", "json_each", "json_tree", "repeat"}
QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}

Tree = dict[str, Any]


class Unparsed(ValueError):
    def __init__(self, reason: str, position: int) -> None:
        super().__init__(reason)
        self.position = position
        """In bytes."""


def parse(sql: str, tables: Collection[str]) -> Tree:
    """Raises ValueError unless this is one SELECT that reads `rows`."""
    tree = to_tree(sql)
    nodes = list(descendants(tree))
    known = {INPUT, *map(str.lower, tables)}
    known.update(entry["key"].lower() for node in nodes for entry in ctes(node))
    for node in nodes:
        _check(node, known)
    if not reads(tree, {INPUT}):
        raise ValueError(f"the query must read the table '{INPUT}'")
    return tree


def _check(node: Tree, tables: set[str]) -> None:
    if node.get("type") == "BASE_TABLE":
        if (name := ".".join(node["qualified_name"]["path"]).lower()) not in tables:
            raise ValueError(f"there is no table '{name}'; {suggest(name, tables)}")
    elif node.get("type") == "TABLE_FUNCTION":
        if (name := function_name(node["function"])) not in TABLE_FUNCTIONS:
            raise ValueError(f"{name}() is not allowed; to join a file or a table, use lookups")
    elif node.get("type") == "SHOW_REF":
        raise ValueError("expected exactly one SELECT")
    elif node.get("class") == "FUNCTION":
        if (name := function_name(node)) not in functions() and name not in SPECIAL_FORMS:
            raise ValueError(f"there is no function '{name}'; {suggest(name, functions())[:200]}")
    elif node.get("class") == "PARAMETER":
        raise ValueError("a query takes no parameters")


def _call(function: str, argument: str) -> str:
    with connect() as connection:
        return str(connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])


def to_tree(sql: str) -> Tree:
    parsed = json.loads(_call("json_serialize_sql", sql))
    if parsed["error"] and parsed["error_type"] == "parser":
        raise Unparsed(parsed["error_message"], int(parsed.get("position", 0)))
    nodes: list[Tree] = [each["node"] for each in parsed.get("statements", ())]
    # DuckDB allows a DELETE or an INSERT in a WITH clause.
    kinds = {node["type"] for node in descendants(nodes) if "cte_map" in node}
    if len(nodes) != 1 or not kinds <= QUERIES:
        raise ValueError("expected exactly one SELECT")
    return nodes[0]


def to_sql(tree: Tree) -> str:
    document = {"error": False, "statements": [{"node": tree, "named_param_map": []}]}
    return _call("json_deserialize_sql", json.dumps(document))


@cache
def _select(item: str) -> Tree:
    return to_tree(f"SELECT {item}")


def expression(sql: str) -> Tree:
    item: Tree = _select(sql)["select_list"][0]
    return copy.deepcopy(item)


def order_by(keys: str) -> list[Tree]:
    """As the modifiers of a query."""
    return copy.deepcopy(list(_select(f"1 ORDER BY {keys}")["modifiers"]))


def spelling(item: Tree) -> str:
    return to_sql(_select("1") | {"select_list": [item]}).removeprefix("SELECT ")


def overwrite(node: Tree, new: Tree) -> None:
    """Put another expression in a node's place. Its alias stays."""
    new = new | {"alias": node["alias"]}
    node.clear()
    node.update(new)


def wrap(node: Tree, template: str) -> None:
    """Make a node the `_` in an expression."""
    outer = expression(template)
    hole = next(each for each in descendants(outer) if each.get("column_names") == ["_"])
    overwrite(hole, node)
    overwrite(node, outer)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def function_name(node: Tree) -> str:
    return str(node.get("function_name", "")).lower()


def arguments(call: Tree) -> list[Tree]:
    return [each["expression"] for each in call["arguments"]]


def ctes(query: Tree) -> list[Tree]:
    return list(query.get("cte_map", {}).get("map", ()))


def descendants(tree: Any, subqueries: bool = True) -> Iterator[Tree]:
    if isinstance(tree, dict):
        yield tree
        tree = [child for key, child in tree.items() if subqueries or key != "subquery"]
    if isinstance(tree, list):
        for child in tree:
            yield from descendants(child, subqueries)


def reads(tree: Any, tables: Collection[str]) -> bool:
    return any(
        node.get("type") == "BASE_TABLE" and node["table_name"].lower() in tables
        for node in descendants(tree)
    )
