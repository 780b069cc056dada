"""Whether a CSV file holds the rows of a DuckDB query, in any order and however it spells them."""

from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from .arena import WrongOutput
from .datasets import Dataset


def _summary(sql: str) -> Any:
    cell = "coalesce(try_cast(COLUMNS(*) AS decimal(18,4))::text, COLUMNS(*)::text)"
    return duckdb.sql(
        f"SELECT count(*), sum(hash(r)) FROM (SELECT {cell} FROM ({sql})) r"
    ).fetchall()


_expected = cache(_summary)


def check_file(path: Path, sql: str) -> None:
    found = _summary(f"FROM read_csv('{path}', header = true, all_varchar = true)")
    if found != _expected(sql):
        raise WrongOutput(f"{path.name} has {found}, not {_expected(sql)}")


def final_rows(data: Dataset) -> str:
    """SQL for the last record of each key."""
    return data.select(f"n >= {data.count - (data.keys or data.count)}")
