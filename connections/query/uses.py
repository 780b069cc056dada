"""Where a query names tables, and what it can see of each there. Names are in lower case."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..duckdb.syntax import Tree, ctes, descendants

CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")


@dataclass(eq=False)
class Use:
    """One place where a table is named, or where tables are listed."""

    node: Tree
    select: Tree
    """The SELECT in whose FROM it is."""
    is_nested: bool
    """That SELECT can also see the columns of another."""

    @property
    def is_listing(self) -> bool:
        return bool(self.node["type"] == "SHOW_REF")

    @cached_property
    def path(self) -> list[str]:
        return [part for part in self.node["qualified_name"].get("path", ()) if part]

    @cached_property
    def alias(self) -> str:
        return str(self.node["alias"] or ("tables" if self.is_listing else self.path[-1])).lower()

    @cached_property
    def is_visible(self) -> bool:
        """Whether the select list can name it."""
        return any(self.node is each for each in relations(self.select["from_table"]))

    @cached_property
    def stars(self) -> list[Tree]:
        """Those that stand for its columns. ORDER BY ALL stands for the select list."""
        orders = [each for m in self.select["modifiers"] for each in m.get("orders", ())]
        return [
            node
            for node in descendants([self.select[key] for key in CLAUSES], subqueries=False)
            if node.get("class") == "STAR"
            and node["relation_name"].lower() in ("", self.alias)
            and not any(node is order["expression"] and not node["expr"] for order in orders)
        ]

    @cached_property
    def whole_rows(self) -> list[Tree]:
        """What may mean all of a row, as in `to_json(orders)`."""
        return [node for node in descendants(self.select) if names_of(node) == [self.alias]]

    @cached_property
    def depends_on_layout(self) -> bool:
        """What the query means depends on which columns it has, or on their order."""
        return bool(self.node.get("column_name_alias")) or any(
            node.get("type") == "POSITIONAL_REFERENCE" or node.get("ref_type") == "NATURAL"
            for node in descendants(self.select)
        )

    @cached_property
    def is_opaque(self) -> bool:
        """Its columns may be reached in a way that names neither them nor a plain `*`."""
        pivots = any(node.get("type") == "PIVOT" for node in descendants(self.select["from_table"]))
        return self.depends_on_layout or pivots or any(star["expr"] for star in self.stars)

    @cached_property
    def named(self) -> frozenset[str]:
        """Every name that could be one of its columns."""
        return frozenset(names_in(self.select))

    @property
    def needs_every_field(self) -> bool:
        return bool(self.stars or self.whole_rows or self.is_opaque)


def find_uses(
    node: Any, defined: frozenset[str] = frozenset(), select: Any = None, nested: bool = False
) -> Iterator[Use]:
    if isinstance(node, list):
        for each in node:
            yield from find_uses(each, defined, select, nested)
    if not isinstance(node, dict):
        return
    for entry in ctes(node):
        yield from find_uses(entry["value"], defined, select, nested)
        defined |= {entry["key"].lower()}
    kind = node.get("type")
    if kind == "SELECT_NODE":
        select = node
    elif kind == "BASE_TABLE":
        if ".".join(node["qualified_name"]["path"]).lower() not in defined:
            yield Use(node, select, nested)
    elif kind == "SHOW_REF" and not node["query"]:
        yield Use(node, select, nested)
    for key, child in node.items():
        recursive = {node["cte_name"].lower()} if "cte_name" in node and key == "right" else set()
        sees_more = node.get("class") == "SUBQUERY" or (kind == "JOIN" and key == "right")
        if key != "cte_map":
            inner = nested or (sees_more and isinstance(child, dict) and not _is_table(child))
            yield from find_uses(child, defined | recursive, select, inner)


def _is_table(node: Tree) -> bool:
    return node.get("type") == "BASE_TABLE"


def relations(table: Tree) -> Iterator[Tree]:
    """What a FROM clause lets the rest of its SELECT see, in the order of `*`."""
    if table["type"] != "JOIN":
        yield table
        return
    yield from relations(table["left"])
    if table["join_type"] not in ("SEMI", "ANTI"):
        yield from relations(table["right"])


def keeps_rows(select: Tree) -> bool:
    """Whether it has no clause that makes one row of several."""
    distinct = any(each["type"] == "DISTINCT_MODIFIER" for each in select["modifiers"])
    grouped = select["group_sets"] or select["aggregate_handling"] != "STANDARD_HANDLING"
    return not (distinct or grouped or select["having"])


def joined_by_name(select: Tree) -> set[str]:
    joins = descendants(select["from_table"], subqueries=False)
    return {name.lower() for join in joins for name in join.get("using_columns", ())}


def names_of(node: Tree) -> list[str]:
    """The parts of `orders.ship.city`. None unless the node is such a name."""
    return [name.lower() for name in node.get("column_names", ())]


def names_in(tree: Any) -> Iterator[str]:
    for node in descendants(tree):
        yield from names_of(node)
        yield from map(str.lower, node.get("using_columns", ()))
        if node.get("relation_name"):  # ship.*
            yield node["relation_name"].lower()
