"""Dead letters: records that a stage refused, with all that it takes to replay them."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from sqlite3 import Connection
from typing import NamedTuple

import orjson

from ..config.secrets import presentable
from . import alerts
from .inbox import Event, append, new_stream_name
from .store import Store

REPLAY_QUEUE = "replay"


class Letter(NamedTuple):
    stream: str
    position: int
    ordinal: str
    """Tells apart the records at one position, and the rows that one record became."""
    stage: str
    place: str
    """Where the record came from, for people."""
    field: str | None
    reason: str
    raw: bytes
    replay: bytes | None
    """What to send again. None where that would not be right."""


class StoredLetter(NamedTuple):
    id: int
    flow: str
    created: float
    sinks: list[str]
    """The sinks that missed it."""
    passed: bool
    """Their positions have passed it. Until then it may yet be written, and cannot be replayed."""
    letter: Letter


class Letters:
    def __init__(self, store: Store) -> None:
        self.store = store

    async def add(self, flow: str, sink: str | None, letters: Sequence[Letter]) -> None:
        def insert(database: Connection) -> None:
            now = time.time()
            for letter in letters:
                # A source is read anew for a sink that is behind, and may give other rows.
                digest = blake2b(letter.raw, digest_size=8).digest()
                (number,) = database.execute(
                    f"INSERT INTO letters (flow, {', '.join(Letter._fields)}, created, digest) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                    "ON CONFLICT (flow, stream, position, ordinal, stage, digest) "
                    "DO UPDATE SET field = excluded.field, reason = excluded.reason RETURNING id",
                    (flow, *_presentable(letter), now, digest),
                ).fetchone()
                if sink:
                    database.execute("REPLACE INTO missed VALUES (?, ?, 0)", (number, sink))

        await self.store.write(insert)

    async def confirm(self, flow: str, sink: str, offset_of: Callable[[str], int]) -> None:
        """Note the letters that a sink's positions have passed."""

        def update(database: Connection) -> None:
            waiting = database.execute(
                "SELECT id, stream, position FROM missed CROSS JOIN letters ON letter = id "
                "WHERE sink = ? AND NOT passed AND flow = ?",
                (sink, flow),
            ).fetchall()
            passed = [n for n, stream, position in waiting if position < offset_of(stream)]
            _announce(database, flow, passed)
            database.executemany(
                "UPDATE missed SET passed = 1 WHERE letter = ? AND sink = ?",
                [(n, sink) for n in passed],
            )

        await self.store.write(update)

    async def withdraw(self, flow: str, sink: str | None, starts: Mapping[str, int]) -> None:
        """Forget the letters that a sink's positions have not passed.

        Their records will be read again and may succeed, and a replay would then double them.
        """

        def delete(database: Connection) -> None:
            ahead = "flow = ? AND stream = ? AND position >= ?"
            for stream, start in starts.items():
                database.execute(
                    "DELETE FROM missed WHERE sink = ? "
                    f"AND letter IN (SELECT id FROM letters WHERE {ahead})",
                    (sink, flow, stream, start),
                )
                database.execute(
                    f"DELETE FROM letters WHERE {ahead} "
                    "AND NOT EXISTS (SELECT 1 FROM missed WHERE letter = letters.id)",
                    (flow, stream, start),
                )

        await self.store.write(delete)

    async def streams(self, flow: str) -> set[str]:
        query = "SELECT DISTINCT stream FROM letters WHERE flow = ?"
        return await self.store.read(lambda db: {each for (each,) in db.execute(query, (flow,))})

    async def find(
        self, flow: str | None = None, ids: Sequence[int] = (), after: int = 0, limit: int = -1
    ) -> list[StoredLetter]:
        """A flow's letters include those of its `pipeline` tasks."""

        def select(database: Connection) -> list[StoredLetter]:
            rows = database.execute(
                "SELECT id, flow, created, "
                "(SELECT json_group_array(sink) FROM missed WHERE letter = letters.id), "
                "NOT EXISTS (SELECT 1 FROM missed WHERE letter = letters.id AND NOT passed), "
                f"{', '.join(Letter._fields)} FROM letters "
                "WHERE id > :after AND (:flow IS NULL OR instr(flow || ':', :flow || ':') = 1) "
                "AND (:ids = '[]' OR id IN (SELECT value FROM json_each(:ids))) "
                "ORDER BY id LIMIT :limit",
                {"flow": flow, "ids": json.dumps(ids), "after": after, "limit": limit},
            )
            return [
                StoredLetter(
                    number, name, created, orjson.loads(sinks), bool(passed), Letter(*rest)
                )
                for number, name, created, sinks, passed, *rest in rows
            ]

        return await self.store.read(select)

    async def newest(self) -> int:
        query = "SELECT coalesce(max(id), 0) FROM letters"
        return await self.store.read(lambda database: int(database.execute(query).fetchone()[0]))

    async def delete(self, letters: Sequence[StoredLetter]) -> None:
        ids = [(each.id,) for each in letters]
        await self.store.write(
            lambda database: database.executemany("DELETE FROM letters WHERE id = ?", ids).close()
        )

    async def queue_replay(
        self, flow: str, letters: Sequence[StoredLetter], origin: str = ""
    ) -> int:
        """Move letters to the flow's inbox, as a stream of their own, and say how many.

        `origin` ends the stream's name, and so stays with a letter that fails again.
        """

        def move(database: Connection) -> int:
            events = [_as_event(each) for each in letters if _take(database, each)]
            if events:
                append(database, flow, REPLAY_QUEUE, new_stream_name(REPLAY_QUEUE) + origin, events)
            return len(events)

        return await self.store.write(move)


def count_letters(database: Connection, flow: str) -> int:
    """With those of its `pipeline` tasks."""
    query = "SELECT count(*) FROM letters WHERE flow = ?1 OR flow > ?1 || ':' AND flow < ?1 || ';'"
    return int(database.execute(query, (flow,)).fetchone()[0])


def _announce(database: Connection, flow: str, ids: Sequence[int]) -> None:
    """A letter counts when the first sink passes it. Until then it may be withdrawn."""
    count, *first = database.execute(
        "SELECT count(*), min(id), stage, place, field, reason FROM letters "
        "WHERE id IN (SELECT value FROM json_each(?)) "
        "AND NOT EXISTS (SELECT 1 FROM missed WHERE letter = letters.id AND passed)",
        (json.dumps(ids),),
    ).fetchone()
    if count:
        names = "letter", "stage", "place", "field", "reason"
        owner = flow.partition(":")[0]  # a `pipeline` task keeps its letters under flow:task
        alerts.count_letters(database, owner, count, dict(zip(names, first, strict=True)))


def _presentable(letter: Letter) -> Letter:
    return letter._replace(place=presentable(letter.place), reason=presentable(letter.reason))


def _take(database: Connection, stored: StoredLetter) -> bool:
    """Delete a letter, unless since it was read it was taken, or missed by one more sink."""
    query = "SELECT sink, passed FROM missed WHERE letter = ?"
    if dict(database.execute(query, (stored.id,))) != dict.fromkeys(stored.sinks, 1):
        return False
    return bool(database.execute("DELETE FROM letters WHERE id = ?", (stored.id,)).rowcount)


def _as_event(stored: StoredLetter) -> Event:
    letter = stored.letter
    metadata = {"sinks": stored.sinks, "place": letter.place} | orjson.loads(letter.replay or b"")
    return Event(time.time(), "letter", orjson.dumps(metadata), letter.raw)
