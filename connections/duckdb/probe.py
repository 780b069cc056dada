"""Finding the rows on which a query fails, in one run and not by halving."""

import copy
from dataclasses import dataclass

import pyarrow as pa

from .syntax import RECORD, Tree, descendants, expression, overwrite, wrap


def failing_rows(query: Tree) -> Tree:
    """A query for the rows whose outermost WHERE or select list raises an error.

    It is only a hint, and DuckDB refuses it where TRY cannot be used.
    """
    probe = copy.deepcopy(query)
    items = [
        item
        for each in probe.get("select_list", ())
        for item in [each, *(entry["value"] for entry in each.get("replace_list", ()))]
        if item["class"] != "STAR" and item.get("column_names") != [RECORD]
    ]
    parts = {f"_{n}": copy.deepcopy(item) for n, item in enumerate(items)}
    # The hash makes DuckDB compute each item. Only an error makes the whole NULL.
    outcome = f"CASE WHEN _where THEN hash({', '.join(['0', *parts])}) ELSE 0 END"
    parts["_where"] = probe.get("where_clause") or expression("true")
    probe["where_clause"] = condition = expression(f"TRY({outcome}) IS NULL")
    for hole in [each for each in descendants(condition) if each.get("column_names")]:
        overwrite(hole, parts[hole["column_names"][0]])
    for item in items:
        wrap(item, "TRY(_)")
    return probe


@dataclass
class Window:
    """One row of a table, as DuckDB scans it. Moving it is cheaper than registering each row."""

    table: pa.Table
    row: int = 0

    def __arrow_c_schema__(self) -> object:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.slice(self.row, 1).__arrow_c_stream__(requested_schema)
