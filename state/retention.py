"""Removing old runs, and all else that has outlived its use."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from sqlite3 import Connection

from . import activity, notices
from .files import Files
from .store import Store

AT_ONCE = 200
"""So that no transaction holds up the runs for long."""
NOTICE_SECONDS = 600
STRAY_SECONDS = 86400
"""A run's first file may be stored just before the run is."""


def _cutoffs(database: Connection, seconds: float, count: int) -> list[tuple[str, float]]:
    return database.execute(
        "SELECT flow, max(?, coalesce((SELECT ended FROM runs WHERE runs.flow = known.flow AND "
        "ended NOTNULL ORDER BY ended DESC LIMIT 1 OFFSET ?), 0)) "
        "FROM (SELECT DISTINCT flow FROM revisions) AS known",
        (time.time() - seconds, count),
    ).fetchall()


def _delete_runs(flow: str, cutoff: float, database: Connection) -> list[str]:
    """A parent and its subflow use each other's files, so each stays while the other goes on."""
    (ids,) = database.execute(
        "SELECT json_group_array(id) FROM (SELECT id FROM runs WHERE flow = ? AND ended <= ? "
        "AND NOT EXISTS (SELECT 1 FROM runs AS above WHERE id = runs.parent AND +ended IS NULL) "
        "AND NOT EXISTS (SELECT 1 FROM runs AS below WHERE parent = runs.id AND +ended IS NULL) "
        "LIMIT ?)",
        (flow, cutoff, AT_ONCE),
    ).fetchone()
    database.execute("DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))", (ids,))
    return list(json.loads(ids))


def _delete_rest(seconds: float, database: Connection) -> None:
    now = time.time()
    activity.prune(database)
    database.execute("DELETE FROM run_keys WHERE expires < ?", (now,))
    database.execute("DELETE FROM key_values WHERE expires < ?", (now,))
    database.execute(
        "DELETE FROM signals WHERE (SELECT ended FROM runs WHERE number = run) NOTNULL"
    )
    # A notice stays until every trigger has read it, but not for one that is gone for good.
    database.execute(
        "DELETE FROM notices WHERE id < coalesce((SELECT id FROM notices WHERE time > ?1 "
        "OR (time > ?2 AND id >= (SELECT min(position) FROM trigger_positions "
        "WHERE stream GLOB ?3)) ORDER BY id LIMIT 1), (SELECT max(id) + 1 FROM notices))",
        (now - NOTICE_SECONDS, now - seconds, f"{notices.STREAM}*"),
    )


def prune(store: Store, seconds: float, count: int, goes_on: Callable[[], bool]) -> None:
    """It blocks. After each step, it asks whether there is time for another."""
    files = Files(store.folder)
    folder = files.folder
    store.write_blocking(partial(_delete_rest, seconds))
    for flow, cutoff in store.read_blocking(lambda database: _cutoffs(database, seconds, count)):
        while ids := store.write_blocking(partial(_delete_runs, flow, cutoff)):
            for id in ids:
                files.remove(id)
            if not goes_on():
                return
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        while goes_on() and (names := [each.name for each in islice(entries, AT_ONCE)]):
            for name in store.read_blocking(partial(_without_run, names)):
                if _age(folder / name) > STRAY_SECONDS:
                    files.remove(name)


def discard_files(store: Store, ids: list[str]) -> None:
    """Of those among these runs that could not be stored. It blocks."""
    for id in store.read_blocking(partial(_without_run, ids)):
        Files(store.folder).remove(id)


def _without_run(names: list[str], database: Connection) -> list[str]:
    query = (
        "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = value)"
    )
    return [name for (name,) in database.execute(query, (json.dumps(names),))]


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
