"""How far each stream has started runs. Each function is for `Store`."""

from collections.abc import Collection, Mapping
from sqlite3 import Connection

from ..config.errors import Outage

At = tuple[int, str]
"""An offset and its mark."""


def load(database: Connection, flow: str) -> dict[str, At]:
    query = "SELECT stream, position, mark FROM trigger_positions WHERE flow = ?"
    return {stream: (offset, mark) for stream, offset, mark in database.execute(query, (flow,))}


def of_others(database: Connection, flow: str) -> list[tuple[str, str]]:
    """The flow and name of each outside stream, which a flow with no position would read again."""
    return database.execute(
        "SELECT flow, stream FROM trigger_positions "
        "WHERE flow != ? AND (stream GLOB 'kafka:*' OR stream GLOB 'file:*')",
        (flow,),
    ).fetchall()


def claim(
    database: Connection, flow: str, starts: Mapping[str, At], reset: bool
) -> dict[str, tuple[int, str, int]]:
    """Each stream's offset, mark and new epoch. One that has no position gets the one given."""
    moved = ", position = excluded.position, mark = excluded.mark" if reset else ""
    statement = (
        "INSERT INTO trigger_positions VALUES (?, ?, ?, ?, 1) "
        f"ON CONFLICT DO UPDATE SET epoch = epoch + 1{moved} RETURNING position, mark, epoch"
    )
    return {
        stream: database.execute(statement, (flow, stream, *at)).fetchone()
        for stream, at in starts.items()
    }


def forget(database: Connection, flow: str, streams: Collection[str]) -> None:
    statement = "DELETE FROM trigger_positions WHERE flow = ? AND stream = ?"
    database.executemany(statement, [(flow, stream) for stream in streams])


def advance(database: Connection, flow: str, stream: str, epoch: int, start: int, end: At) -> None:
    if not database.execute(
        "UPDATE trigger_positions SET position = ?, mark = ? "
        "WHERE flow = ? AND stream = ? AND epoch = ? AND position = ?",
        (*end, flow, stream, epoch, start),
    ).rowcount:
        raise Outage(f"another process has taken {stream} over")
