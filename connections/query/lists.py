"""A CSV column that has only the likes of `1,2`. Those may be numbers, or lists.

It is text, and so comes out as it went in, unless the query computes with it.
"""

import copy
from dataclasses import replace

from ..duckdb.syntax import Tree, descendants, wrap
from ..duckdb.usage import Usage
from .shapes import Shape
from .table import Field
from .uses import names_of


def as_used(field: Field, query: Tree) -> Field:
    numbers = field.shape.numbers
    in_doubt = numbers and numbers.may_be_lists and field.shape.kinds == {"number"}
    if not in_doubt or field.name.lower() in _computed_with(query):
        return field
    return replace(field, shape=Shape(frozenset({"text"})), sorts_as_number=True)


def _computed_with(query: Tree) -> set[str]:
    references = Usage(query := copy.deepcopy(query)).references
    sort_keys = {id(each["expression"]) for node in descendants(query) for each in _orders(node)}
    return {
        each.mention.value.field
        for each in references
        if each.use in ("number", "any") and not each.is_result and id(each.node) not in sort_keys
    }


def sort_as_numbers(select: Tree, table: str, field: Field) -> None:
    """Where its table's SELECT sorts by it, `9,5` comes before `10,5`."""
    name = field.name.lower()
    if any(item["alias"].lower() == name for item in select["select_list"]):
        return
    own = [each for modifier in select["modifiers"] for each in _orders(modifier)]
    by_all = select["aggregate_handling"] != "STANDARD_HANDLING"
    for order in (each for node in descendants(select, subqueries=False) for each in _orders(node)):
        if names_of(order["expression"]) in ([name], [table, name]):
            key = "min(_)" if by_all and order in own else "_"  # DuckDB insists on an aggregate
            wrap(order["expression"], f"replace({key}, ',', '.')::DOUBLE")


def _orders(node: Tree) -> list[Tree]:
    return list(node.get("orders", ()))
