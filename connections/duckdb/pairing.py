"""Letting a field be sorted by its value, and still come out as its file spelled it.

`1,2` sorts as 1.2, but it may be a list. Such a field enters DuckDB as a struct of its value and
its spelling, which `*`, UNION and ORDER BY carry along. Whatever computes with it takes a member.
"""

from collections.abc import Iterator
from itertools import zip_longest

import duckdb
import pyarrow as pa

from .syntax import INPUT, Tree, ctes, descendants, spelling

ORDER, VALUE, SENT = "__order", "__value", "__sent"


def pair(field: str, order: pa.Array, value: pa.Array, sent: pa.Array) -> pa.Array:
    """`value` is what the field would have entered as. The name of `order` says which it is."""
    names = [ORDER + field, VALUE, SENT]
    return pa.StructArray.from_arrays([order, value, sent], names, mask=sent.is_null())


def paired_field(kind: "duckdb.sqltypes.DuckDBPyType") -> str | None:
    if kind.id != "struct" or kind.children[-1][0] != SENT:
        return None
    return kind.children[0][0].removeprefix(ORDER)


class Untraceable(Exception):
    """The query may compute with a field in a place that does not name it."""


def carriers(query: Tree) -> set[int]:
    """The ids of the items that only take a column on to the result. Raises `Untraceable`."""
    found = set(map(id, _carried(query)))
    nodes = list(descendants(query))
    tables = {node["alias"].lower() for node in nodes if "sample" in node and "alias" in node}
    tables |= {INPUT, *(entry["key"].lower() for node in nodes for entry in ctes(node))}
    for node in nodes:
        names = [name.lower() for name in node.get("column_names", ())]
        if (
            (node.get("class") == "STAR" and id(node) not in found)
            or (len(names) == 1 and names[0] in tables)
            or node.get("type") in ("PIVOT", "POSITIONAL_REFERENCE", "RECURSIVE_CTE_NODE")
            or node.get("ref_type") == "NATURAL"
            or (node.get("column_name_alias") and node["type"] != "TABLE_FUNCTION")
            or node.get("aliases")
        ):
            raise Untraceable
    return found


def _carried(query: Tree) -> Iterator[Tree]:
    selects = list(_branches(query))
    for node in [query, *(each for each in selects if each is not query)]:
        for entry in ctes(node):
            yield from _carried(entry["value"]["query_node"])
        orders = (each for modifier in node["modifiers"] for each in modifier.get("orders", ()))
        # After GROUP BY ALL, DuckDB sorts by a column, but not by a member of it.
        by_all = node.get("aggregate_handling", "STANDARD_HANDLING") != "STANDARD_HANDLING"
        keys = (each["expression"] for each in orders)
        yield from (key for key in keys if by_all or key["class"] == "STAR")
    for select in selects:
        for table in descendants(select["from_table"], subqueries=False):
            if table.get("type") == "SUBQUERY" and "class" not in table:
                yield from _carried(table["subquery"]["node"])
    for items in zip_longest(*(select["select_list"] for select in selects)):
        if len(selects) == 1 or _are_alike(items, selects):
            yield from items


def _branches(query: Tree) -> Iterator[Tree]:
    if query["type"] == "SELECT_NODE":
        yield query
    for child in query.get("children", ()):
        yield from _branches(child)


def _are_alike(items: tuple[Tree | None, ...], selects: list[Tree]) -> bool:
    """Whether the branches of a UNION give the same fields in this place."""
    if None in items:
        return False
    if all(item and item["class"] == "COLUMN_REF" for item in items):
        return len({item["column_names"][-1].lower() for item in items if item}) == 1
    sources = {select["from_table"].get("table_name", "").lower() for select in selects}
    same = len({spelling(item) for item in items if item}) == 1
    return same and len(sources) == 1 and "" not in sources
