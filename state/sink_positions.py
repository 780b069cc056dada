"""The positions of sinks whose targets cannot hold one. Each method is for `Store`."""

from collections.abc import Collection, Mapping
from sqlite3 import Connection
from typing import NamedTuple

from ..config.errors import Outage
from .positions import At

OWN = "kind = ? AND flow = ? AND sink = ?"


class SinkPositions(NamedTuple):
    kind: str
    """The sink's type. Its positions stay when its target moves, as to a new URL."""
    flow: str
    sink: str

    def load(self, database: Connection, target: str) -> list[tuple[str, str, str, int, str]]:
        """The flow, sink, stream, offset and mark of its own, and of others in the same target."""
        return database.execute(
            "SELECT flow, sink, stream, position, mark FROM sink_positions "
            f"WHERE {OWN} OR target = ?",
            (*self, target),
        ).fetchall()

    def claim(
        self, database: Connection, target: str, starts: Mapping[str, At], reset: bool
    ) -> dict[str, tuple[int, str, int]]:
        """Each stream's offset, mark and new epoch. One without a position gets the one given."""
        moved = ", position = excluded.position, mark = excluded.mark" if reset else ""
        statement = (
            "INSERT INTO sink_positions VALUES (?, ?, ?, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE "
            f"SET epoch = epoch + 1, target = excluded.target{moved} "
            "RETURNING position, mark, epoch"
        )
        return {
            stream: database.execute(statement, (*self, stream, *at, target)).fetchone()
            for stream, at in starts.items()
        }

    def require(
        self, database: Connection, stream: str, epoch: int, start: int | None = None
    ) -> None:
        if not database.execute(
            f"SELECT 1 FROM sink_positions WHERE {OWN} AND stream = ? AND epoch = ? "
            "AND position = coalesce(?, position)",
            (*self, stream, epoch, start),
        ).fetchone():
            raise Outage(f"{stream} was taken over by another process")

    def advance(self, database: Connection, stream: str, epoch: int, start: int, end: At) -> None:
        self.require(database, stream, epoch, start)
        database.execute(
            f"UPDATE sink_positions SET position = ?, mark = ? WHERE {OWN} AND stream = ?",
            (*end, *self, stream),
        )

    def adopt(self, database: Connection, flow: str, sink: str) -> int:
        return database.execute(
            f"UPDATE OR REPLACE sink_positions SET flow = ?, sink = ? WHERE {OWN}",
            (self.flow, self.sink, self.kind, flow, sink),
        ).rowcount

    def forget(self, database: Connection, streams: Collection[str]) -> None:
        database.executemany(
            f"DELETE FROM sink_positions WHERE {OWN} AND stream = ?",
            [(*self, stream) for stream in streams],
        )
