"""One table as a program writes it, and as a German spreadsheet does."""

from pathlib import Path

import duckdb

from . import files
from .arena import Arena
from .datasets import ORDER, Dataset

DATED = Dataset((*ORDER, ("placed", "DATE", "date '2020-01-01' + (hash(n) % 2000)::int")), 10**6)
SPELLED = """
    SELECT * REPLACE (
        translate(format('{:,.2f}', price), '.,', ',.') AS price,
        translate(format('{:,.2f}', total), '.,', ',.') AS total,
        strftime(placed, '%d.%m.%Y') AS placed
    ) FROM read_csv($path)
"""


def _write(path: Path) -> None:
    new = path.with_suffix(".new")
    duckdb.sql(SPELLED, params={"path": str(DATED.csv)}).write_csv(str(new), sep=";")
    new.write_text(f"Bestellungen\n\n{new.read_text()}", "utf-16", newline="\r\n")
    new.rename(path)


def clean(arena: Arena) -> float:
    return files.to_mysql(arena, DATED)


def untidy(arena: Arena) -> float:
    """Semicolons, UTF-16, CRLF, a title, 1.234,50 and 31.01.2026, with no setting."""
    if not (path := DATED.csv.with_suffix(".untidy.csv")).exists():
        _write(path)
    return files.to_mysql(arena, DATED, form="untidy.csv")
