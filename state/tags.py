"""The labels and the parent of a run, as numbers that an index can find it by."""

from collections.abc import Sequence
from hashlib import blake2b
from sqlite3 import Connection
from typing import Literal

from ..config.expressions import to_json
from .records import Run
from .sealing import seal, unseal
from .store import with_rows

NONE = "[]"


def _tag(*parts: object) -> int:
    """Of the text as it is shown, so that nobody can search for a secret."""
    shown = unseal(seal(to_json(parts)), reveal=False)
    return int.from_bytes(blake2b(shown, digest_size=8).digest()) >> 1


def of_label(key: str, value: str) -> int:
    return _tag(key, value)


def of_parent(id: str) -> int:
    return _tag(id)


def of_run(run: Run) -> str:
    """As JSON. A run whose end triggered this one counts as its parent."""
    found = [*map(of_label, run.labels, run.labels.values())]
    if parent := run.parent or (run.trigger and run.trigger.get("executionId")):
        found.append(of_parent(parent))
    return str(found)


def add(
    database: Connection, by: Literal["id", "number"], rows: Sequence[tuple[str | int, str]]
) -> None:
    with_rows(
        database,
        "INSERT OR IGNORE INTO run_tags SELECT number, value, flow, origin, state, created "
        f"FROM (VALUES {{}}) CROSS JOIN runs ON runs.{by} = column1 CROSS JOIN json_each(column2)",
        rows,
    )


def replace(database: Connection, rows: Sequence[tuple[int, str]]) -> None:
    with_rows(
        database,
        "DELETE FROM run_tags WHERE (number, tag) IN (SELECT number, tag FROM (VALUES {}) "
        "CROSS JOIN run_tags ON number = column1 "
        "WHERE tag NOT IN (SELECT value FROM json_each(column2)))",
        rows,
    )
    add(database, "number", rows)
