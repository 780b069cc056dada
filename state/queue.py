"""The runs that have not ended, and what people ask of them. Each function is for `Store`."""

import json
import time
from collections.abc import Callable, Collection
from functools import cache
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..config.expressions import to_json
from . import paused
from .records import PASSED, Run, State
from .runs import COLUMNS, Row, decode
from .sealing import seal

KILL = "kill"
RUN_OVERHEAD = 1024
"""What a queued run is counted as, beyond its event and its inputs."""
UNFINISHED = "runs INDEXED BY unfinished_runs WHERE ended IS NULL"


class Signal(NamedTuple):
    run: str
    flow: str
    address: str
    payload: bytes
    """Sealed."""


class Backlog(NamedTuple):
    runs: int
    bytes: int


def busy_flows(database: Connection) -> list[str]:
    """It hops from flow to flow, however many runs each has."""
    (flows,) = database.execute(
        f"WITH RECURSIVE busy (name) AS (SELECT min(flow) FROM {UNFINISHED} UNION ALL "
        f"SELECT (SELECT min(flow) FROM {UNFINISHED} AND flow > name) "
        "FROM busy WHERE name NOTNULL) SELECT json_group_array(name) FROM busy WHERE name NOTNULL"
    ).fetchone()
    return list(json.loads(flows))


def started(database: Connection, flow: str) -> list[Row]:
    query = f"SELECT {COLUMNS}, given FROM {UNFINISHED} AND flow = ? AND state != 'QUEUED'"
    return database.execute(f"{query} ORDER BY +number", (flow,)).fetchall()


def next_in_line(
    database: Connection,
    flow: str,
    live: Collection[int],
    busy_lanes: Collection[str],
    most: int,
    created_by: float,
) -> list[Row]:
    """The oldest queued runs: at most one of each lane. Those in `live` have just been started."""
    if paused.since(database, flow) is not None:
        return []
    waiting = (
        f"{UNFINISHED} AND flow = :flow AND state = 'QUEUED' AND due <= :now "
        "AND number NOT IN (SELECT value FROM json_each(:live))"
    )
    return database.execute(
        f"SELECT {COLUMNS}, given FROM runs WHERE number IN (SELECT number FROM ("
        f"SELECT number FROM {waiting} AND lane = '' ORDER BY number LIMIT :most) UNION ALL "
        f"SELECT min(number) FROM {waiting} AND lane > '' "
        "AND lane NOT IN (SELECT value FROM json_each(:busy)) GROUP BY lane) "
        "AND created <= :created ORDER BY number LIMIT :most",
        {
            "flow": flow,
            "live": json.dumps([*live]),
            "busy": json.dumps([*busy_lanes]),
            "most": most,
            "now": time.time(),
            "created": created_by,
        },
    ).fetchall()


def unfinished(database: Connection, ids: Collection[str]) -> list[Row]:
    query = f"SELECT {COLUMNS}, given FROM runs WHERE id IN (SELECT value FROM json_each(?))"
    return database.execute(f"{query} AND +ended IS NULL", (json.dumps([*ids]),)).fetchall()


def still_going(database: Connection, ids: Collection[str]) -> set[str]:
    query = "SELECT id FROM runs WHERE id IN (SELECT value FROM json_each(?)) AND +ended IS NULL"
    return {id for (id,) in database.execute(query, (json.dumps([*ids]),))}


def backlog(database: Connection, flow: str) -> Backlog:
    query = f"SELECT count(*), total(length(given)) FROM {UNFINISHED} AND flow = ? AND state = ?"
    count, size = database.execute(query, (flow, "QUEUED")).fetchone()
    return Backlog(count, int(size) + count * RUN_OVERHEAD)


def length(database: Connection, flow: str) -> int:
    query = f"SELECT count(*) FROM {UNFINISHED} AND flow = ? AND state = 'QUEUED'"
    return int(database.execute(query, (flow,)).fetchone()[0])


def is_deadlocked(database: Connection, id: str, limit_of: Callable[[str], int]) -> bool:
    """Whether a run waits for a place that only runs which wait for it could give up."""

    def found(where: str, value: str) -> list[Run]:
        return [*map(decode, database.execute(f"SELECT {COLUMNS} FROM {where}", (value,)))]

    def is_stuck(run: Run, full: frozenset[str]) -> bool:
        if run.state is State.QUEUED:
            return run.flow in full or is_full(run.flow, full | {run.flow})
        children = found("runs WHERE parent = ? AND +ended IS NULL", run.id)
        return any(is_stuck(each, full) for each in children if each.awaited)

    @cache
    def is_full(flow: str, full: frozenset[str]) -> bool:
        holders = found(f"{UNFINISHED} AND flow = ? AND state IN ('RUNNING', 'PAUSED')", flow)
        return len(holders) >= limit_of(flow) and (
            sum(is_stuck(each, full) for each in holders) >= limit_of(flow)
        )

    return any(is_stuck(run, frozenset()) for run in found("runs WHERE id = ?", id))


def signals(database: Connection) -> list[Signal]:
    rows = database.execute(
        "SELECT id, flow, address, payload FROM signals CROSS JOIN runs ON number = run "
        "WHERE +ended IS NULL"
    )
    return [*map(Signal._make, rows)]


def send(database: Connection, run: Run, address: str, payload: Any) -> bool:
    """False if that address has had a signal already."""
    statement = "INSERT OR IGNORE INTO signals VALUES (?, ?, ?)"
    return bool(database.execute(statement, (run.number, address, seal(to_json(payload)))).rowcount)


def kill(database: Connection, id: str) -> None:
    """Ask for a run and all its subflows to be killed."""
    database.execute(
        "WITH RECURSIVE family (id) AS (VALUES (?) UNION "
        "SELECT runs.id FROM family JOIN runs ON parent = family.id) "
        "INSERT OR IGNORE INTO signals SELECT number, ?, CAST('null' AS BLOB) "
        "FROM family CROSS JOIN runs USING (id) WHERE +ended IS NULL",
        (id, KILL),
    )


def restart(database: Connection, id: str, revision: int | None = None) -> bool:
    """Queue a run again. False unless it has ended badly."""
    row = database.execute(
        "UPDATE runs SET state = 'QUEUED', ended = NULL, restarts = restarts + 1, "
        "revision = coalesce(?, revision) WHERE id = ? AND +ended NOTNULL "
        "AND state NOT IN (SELECT value FROM json_each(?)) RETURNING number",
        (revision, id, json.dumps([*PASSED])),
    ).fetchone()
    if row:
        database.execute("DELETE FROM signals WHERE run = ?", row)
    return bool(row)
