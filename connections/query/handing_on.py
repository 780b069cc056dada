"""Which columns of an answer are just a field, so that they can come out as they went in.

A native type has one spelling for each value: it would make `1.50` of `1.5`, and `08:00Z` of
`10:00+02:00`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..duckdb.syntax import Tree, descendants
from .table import Field
from .uses import Use, joined_by_name, keeps_rows, names_in, names_of, relations


class Origin(NamedTuple):
    use: Use
    field: Field


def origins(
    query: Tree, fields: Mapping[Use, list[Field]], names: Sequence[str]
) -> dict[int, Origin]:
    """By position among the answer's `names`, for the tables of the outermost SELECT."""
    if query["type"] != "SELECT_NODE" or not keeps_rows(query):
        return {}
    uses = [use for table in relations(query["from_table"]) for use in fields if use.node is table]
    if any(use.is_opaque or use.whole_rows for use in uses):
        return {}
    every = [Origin(use, field) for use in uses for field in fields[use]]
    found: dict[str, list[Origin]] = defaultdict(list)
    for item in query["select_list"]:
        for name, origin in _handed_on(item, every, joined_by_name(query)):
            found[name].append(origin)
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name.lower()].append(position)
    return {
        position: origin
        for name in found
        if len(found[name]) == len(positions[name])  # or something else has that name too
        for position, origin in zip(positions[name], found[name], strict=True)
    }


def _handed_on(item: Tree, every: list[Origin], merged: set[str]) -> Iterator[tuple[str, Origin]]:
    """`merged` are the columns that may have their value from either side of a join."""
    if item["class"] == "STAR" and not item["rename_list"]:
        table, name = item["relation_name"].lower(), None
        changed = [*item["exclude_list"], *(each["key"] for each in item["replace_list"])]
        changed += [each["column"] for each in item["qualified_exclude_list"]]
    elif 1 <= len(parts := names_of(item)) <= 2:
        table, name, changed = "".join(parts[:-1]), parts[-1], []
    else:
        return
    left_out = {*map(str.lower, changed), *(() if table and name else merged)}
    for origin in every:
        own = origin.field.name.lower()
        if table in ("", origin.use.alias) and name in (None, own) and own not in left_out:
            yield item["alias"].lower() or own, origin


def idle_fields(query: Tree, handed_on: Mapping[int, Origin], uses: Sequence[Use]) -> set[str]:
    """Those that the query does nothing else with."""
    if len(uses) != 1 or any(each["type"] != "LIMIT_MODIFIER" for each in query["modifiers"]):
        return set()
    others = [item for item in query["select_list"] if item["alias"] or len(names_of(item)) != 1]
    used = set(names_in(query | {"select_list": others}))
    if any(item["class"] != "STAR" and _has_star(item) for item in others):
        return set()
    return {field.name for _, field in handed_on.values() if field.name.lower() not in used}


def _has_star(item: Tree) -> bool:
    return any(node.get("class") == "STAR" for node in descendants(item))
