"""How far each schedule has followed the clock, and the spans that it leaves out.

Each function is for `Store`.
"""

import json
import time
from collections.abc import Collection
from sqlite3 import Connection
from typing import NamedTuple

from . import runs
from .records import Run
from .search import RunFilter, page_of_runs

OWN = "flow = ? AND trigger = ?"


class Schedule(NamedTuple):
    flow: str
    trigger: str


class Seen(NamedTuple):
    line: str
    until: int
    """The instants below this have come."""


class Pause(NamedTuple):
    since: float
    until: float | None


class LastRun(NamedTuple):
    id: str
    state: str
    ended: float | None


def watched(database: Connection, schedule: Schedule) -> Seen | None:
    row = database.execute(f"SELECT line, until FROM schedules WHERE {OWN}", schedule).fetchone()
    return Seen(*row) if row else None


def watch(database: Connection, schedule: Schedule, seen: Seen, missed: Pause | None) -> None:
    database.execute("REPLACE INTO schedules VALUES (?, ?, ?, ?)", (*schedule, *seen))
    if missed:
        statement = "REPLACE INTO schedule_pauses VALUES (?, ?, ?, ?, 1)"
        database.execute(statement, (*schedule, *missed))


def turn_back(database: Connection, schedule: Schedule, stream: str, present: int) -> None:
    """Forget what a clock that was ahead has shown of the future. A pause goes on."""
    database.execute(
        f"UPDATE schedules SET until = min(until, ?) WHERE {OWN}", (present, *schedule)
    )
    ahead = f"DELETE FROM schedule_pauses WHERE {OWN} AND since >= ? AND until NOTNULL"
    database.execute(ahead, (*schedule, present))
    database.execute(
        "UPDATE OR REPLACE schedule_pauses SET since = min(since, ?1), until = min(until, ?1) "
        "WHERE flow = ?2 AND trigger = ?3",
        (present, *schedule),
    )
    prefix = key(stream, "")
    database.execute(
        "DELETE FROM run_keys WHERE flow = ?1 AND substr(key, 1, length(?2)) = ?2 "
        "AND CAST(substr(key, length(?2) + 1) AS INTEGER) >= ?3",
        (schedule.flow, prefix, present),
    )


def retire(database: Connection, flow: str, enabled: Collection[str]) -> None:
    """The flow's other schedules will start afresh if they come back."""
    database.execute(
        "UPDATE schedules SET line = '' WHERE flow = ? AND line != '' "
        "AND trigger NOT IN (SELECT value FROM json_each(?))",
        (flow, json.dumps([*enabled])),
    )


def pauses(database: Connection, schedule: Schedule, after: float) -> list[Pause]:
    """Missed spans too, in order."""
    query = f"SELECT since, until FROM schedule_pauses WHERE {OWN} AND coalesce(until > ?, 1)"
    return [*map(Pause._make, database.execute(f"{query} ORDER BY since", (*schedule, after)))]


def paused_since(database: Connection, schedule: Schedule) -> float | None:
    query = f"SELECT min(since) FROM schedule_pauses WHERE {OWN} AND until IS NULL"
    since: float | None = database.execute(query, schedule).fetchone()[0]
    return since


def pause(database: Connection, schedule: Schedule, since: float) -> bool:
    """False if it is paused already, or has been unpaused since."""
    query = f"SELECT 1 FROM schedule_pauses WHERE {OWN} AND NOT missed AND coalesce(until > ?, 1)"
    if database.execute(query, (*schedule, since)).fetchone():
        return False
    database.execute("REPLACE INTO schedule_pauses VALUES (?, ?, ?, NULL, 0)", (*schedule, since))
    return True


def unpause(database: Connection, schedule: Schedule, now: float) -> bool:
    statement = f"UPDATE schedule_pauses SET until = ? WHERE {OWN} AND until IS NULL"
    return bool(database.execute(statement, (now, *schedule)).rowcount)


def forget_missed(database: Connection, schedule: Schedule, position: int) -> None:
    statement = f"DELETE FROM schedule_pauses WHERE {OWN} AND missed AND until <= ?"
    database.execute(statement, (*schedule, position))


def last_run(database: Connection, schedule: Schedule) -> LastRun | None:
    """Of a schedule whose runs do not overlap."""
    query = "SELECT id, state, ended FROM runs WHERE flow = ? AND lane = ? ORDER BY number DESC"
    row = database.execute(f"{query} LIMIT 1", schedule).fetchone()
    return LastRun(*row) if row else None


def last_started(database: Connection, schedule: Schedule) -> Run | None:
    own = RunFilter(schedule.flow, takes=lambda source: source.origin == schedule.trigger)
    found, _ = page_of_runs(database, own, limit=1)
    return runs.find(database, found[0].id) if found else None


def key(stream: str, instant: int | str) -> bytes:
    """Of an instant's run."""
    return f"{stream}@{instant}".encode()


def taken(database: Connection, flow: str, keys: Collection[bytes]) -> set[bytes]:
    """The keys that runs have had."""
    query = "SELECT 1 FROM run_keys WHERE flow = ? AND key = ? AND expires > ?"
    return {each for each in keys if database.execute(query, (flow, each, time.time())).fetchone()}
