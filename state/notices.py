"""What has happened in the project, as a stream that can start flows."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..config.expressions import from_json, to_json
from .sealing import seal, unseal
from .store import with_rows

STREAM = "notices:"
"""How the names of the streams that read them start."""


class Notice(NamedTuple):
    time: float
    kind: str
    flow: str
    details: dict[str, Any]


def add(database: Connection, notices: Sequence[Notice]) -> None:
    rows = [(*each[:3], seal(to_json(each.details))) for each in notices]
    with_rows(database, "INSERT INTO notices (time, kind, flow, details) VALUES {}", rows)


def read(database: Connection, start: int, most: int) -> list[tuple[int, Notice]]:
    rows = database.execute(
        "SELECT id, time, kind, flow, details FROM notices WHERE id >= ? ORDER BY id LIMIT ?",
        (start, most),
    )
    return [
        (id, Notice(time, kind, flow, from_json(unseal(details, reveal=False))))
        for id, time, kind, flow, details in rows
    ]
