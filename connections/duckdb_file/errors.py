"""DuckDB's errors, as ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ..withholding import StatementRefused
from .reach import OUT_OF_REACH

NO_EXTENSIONS = "Headrace loads no DuckDB extensions; json, parquet and icu are built in"
WRONG_QUERY = {"Parser", "Syntax", "Binder", "Catalog", "Permission", "Not implemented"}
WRONG_VALUE = {"Conversion", "Invalid Input", "Out of Range", "Constraint", "Mismatch Type"}


class Refusal(StatementRefused):
    def __init__(self, place: str, category: str, reason: str) -> None:
        super().__init__(f"DuckDB{place and f' at {place}'}: {reason}")
        self.place, self.category, self.reason = place, category, reason
        self.quotes_no_value = category not in WRONG_VALUE | {"Parser", "Binder"}

    def saying(self, reason: str) -> "Refusal":
        return Refusal(self.place, self.category, reason)


@contextmanager
def failures(place: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, UnicodeError) as error:  # Arrow's reader raises an OSError
        raise _refusal(place, error) from None


def _refusal(place: str, error: Exception) -> Refusal:
    found = re.match(r"(?s)(?:([\w ]+?) Error: )?(.*?)(?:\n\n|\nLINE \d|$)", str(error))
    assert found
    category, reason = found[1] or "", " ".join(found[2].split())[:500]
    if category == "Out of Memory":
        reason = f"{reason.rstrip('.')}; raise the {'connection' if place else 'task'}'s memory"
    elif re.search(r"(?i)\bINSTALL |requires? the extension|external extensions", str(error)):
        category, reason = "Permission", f"{reason.partition('. ')[0].rstrip('.')}. {NO_EXTENSIONS}"
    elif category == "Permission":
        reason = f"{reason.partition(' - ')[0]}. {OUT_OF_REACH}"
    elif "launched in read-only mode" in reason or "attached in read-only mode" in reason:
        category = "Permission"
    return Refusal(place, category, reason)
