"""Every text that a flow has had, so that a run can keep the one that it started with."""

import time
from sqlite3 import Connection
from typing import NamedTuple


class Revision(NamedTuple):
    number: int
    file: str
    source: str
    created: float


def get(database: Connection, flow: str, number: int) -> Revision | None:
    query = "SELECT number, file, source, created FROM revisions WHERE flow = ? AND number = ?"
    return next((Revision(*row) for row in database.execute(query, (flow, number))), None)


def register(database: Connection, flow: str, file: str, source: str) -> int:
    """The number of this text."""
    known = "SELECT number FROM revisions WHERE flow = ? AND source = ?"
    (number,) = (
        database.execute(known, (flow, source)).fetchone()
        or database.execute(
            "INSERT INTO revisions SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4 "
            "FROM revisions WHERE flow = ?1 RETURNING number",
            (flow, file, source, time.time()),
        ).fetchone()
    )
    return int(number)


def last_used(database: Connection, flow: str) -> int | None:
    query = "SELECT revision FROM runs WHERE flow = ? ORDER BY number DESC LIMIT 1"
    return next((number for (number,) in database.execute(query, (flow,))), None)


def find(database: Connection, flow: str, number: int) -> tuple[str, str]:
    """The file's name, and its text."""
    query = "SELECT file, source FROM revisions WHERE flow = ? AND number = ?"
    file, source = database.execute(query, (flow, number)).fetchone()
    return file, source
