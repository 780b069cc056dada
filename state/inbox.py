"""Events that cannot be read again from their sender, kept until every sink has them."""

import asyncio
import time
import uuid
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from ..config.errors import HeadraceError
from .store import Store

Receipt = Literal["stored", "duplicate", "conflict"]
EVENT_OVERHEAD = 64
"""What an event is counted as, beyond its bytes."""
ROW_BYTES = 1 << 20
GROUP_EVENTS = 4000
"""Their keys must fit one statement's parameters."""


class Event(msgspec.Struct, array_like=True, gc=False):
    received: float
    format: str
    metadata: bytes | None
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body) + len(self.metadata or b"") + EVENT_OVERHEAD


pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(list[Event]).decode


class Idempotency(NamedTuple):
    key: bytes
    fingerprint: bytes | None
    """Where given, the same key with another fingerprint is a conflict."""
    expires: float


class InboxStream(NamedTuple):
    id: int
    name: str
    oldest: int
    next: int


class InboxFull(HeadraceError):
    pass


def new_stream_name(queue: str) -> str:
    return f"{queue}:inbox@{uuid.uuid4().hex[:16]}"


def append(database: Connection, flow: str, queue: str, name: str, events: Sequence[Event]) -> None:
    """Events share rows, since each statement costs its thread a wait for the interpreter's
    lock."""
    ends = list(accumulate((event.size for event in events), initial=0))
    stream, start = database.execute(
        "INSERT INTO inbox_streams (flow, queue, name, next, bytes) VALUES (?1, ?2, ?3, ?4, ?5) "
        "ON CONFLICT (name) DO UPDATE SET next = next + ?4, bytes = bytes + ?5 "
        "RETURNING id, next - ?4",
        (flow, queue, name, len(events), ends[-1]),
    ).fetchone()
    first = 0
    while first < len(events):
        last = min(bisect_left(ends, ends[first] + ROW_BYTES), len(events))
        row = start + first, start + last, ends[last] - ends[first], pack(events[first:last])
        database.execute("INSERT INTO inbox_events VALUES (?, ?, ?, ?, ?)", (stream, *row))
        first = last


class Inbox:
    """One queue of one flow.

    Each instance appends to a stream of its own. So after a backup is restored, no sink can
    take a new event for one that it has seen at the same offset.
    """

    def __init__(self, store: Store, flow: str, queue: str, limit: int = 2**63) -> None:
        self.store, self.flow, self.queue, self.limit = store, flow, queue, limit
        self.stream = new_stream_name(queue)
        self.arrived = asyncio.Event()
        self._waiting: list[tuple[Event, Idempotency | None, asyncio.Future[Receipt]]] = []
        self._flusher: asyncio.Task[None] | None = None

    def add(self, event: Event, once: Idempotency | None = None) -> asyncio.Future[Receipt]:
        """Resolves once the event is on disk. Events that arrive together share one fsync."""
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._waiting.append((event, once, receipt))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())
        return receipt

    async def extend(
        self, events: Sequence[tuple[Event, Idempotency | None]]
    ) -> Sequence[Receipt | Exception]:
        """Store up to `GROUP_EVENTS` in one commit, for a sender that is held back by `held`."""
        group = [(event, once, None) for event, once in events]
        receipts = await self.store.write(lambda database: self._store(database, group))
        self.arrived.set()
        return receipts

    async def held(self) -> int:
        """In bytes."""
        query = "SELECT total(bytes) FROM inbox_streams WHERE flow = ? AND queue = ?"
        (held,) = await self.store.read(
            lambda database: database.execute(query, (self.flow, self.queue)).fetchone()
        )
        return int(held)

    async def adopt(self, prefix: str) -> None:
        """Take over the events of the flow's other queues whose names start like this."""
        statement = (
            "UPDATE inbox_streams SET queue = ?2 WHERE flow = ?1 AND queue != ?2 "
            "AND instr(queue, ?3) = 1"
        )
        names = self.flow, self.queue, prefix
        await self.store.write(lambda database: database.execute(statement, names))

    async def _flush(self) -> None:
        while group := self._waiting[:GROUP_EVENTS]:
            del self._waiting[:GROUP_EVENTS]
            results: Sequence[Receipt | Exception]
            try:
                results = await self.store.write(lambda database: self._store(database, group))
            except Exception as error:
                results = [error] * len(group)
            for (_, _, receipt), result in zip(group, results, strict=True):
                if receipt.cancelled():
                    continue
                if isinstance(result, Exception):
                    receipt.set_exception(result)
                else:
                    receipt.set_result(result)
            self.arrived.set()
        self._flusher = None

    def _store(
        self, database: Connection, group: Sequence[tuple[Event, Idempotency | None, object]]
    ) -> list[Receipt | Exception]:
        held, is_open = database.execute(
            "SELECT total(bytes), max(name = ?) FROM inbox_streams WHERE flow = ? AND queue = ?",
            (self.stream, self.flow, self.queue),
        ).fetchone()
        if not is_open:  # another process may have emptied it: its offsets must not start again
            self.stream = new_stream_name(self.queue)
        known = self._fingerprints(database, [once.key for _, once, _ in group if once])
        results: list[Receipt | Exception] = []
        accepted, keys = [], []
        for event, once, _ in group:
            if once and once.key in known:
                differs = once.fingerprint and known[once.key] not in (None, once.fingerprint)
                results.append("conflict" if differs else "duplicate")
            elif held and held + event.size > self.limit:
                results.append(InboxFull())
            else:
                if once:
                    known[once.key] = once.fingerprint
                    keys += [self.flow, *once]
                held += event.size
                accepted.append(event)
                results.append("stored")
        if keys:
            rows = ", ".join(["(?, ?, ?, ?)"] * (len(keys) // 4))
            database.execute(f"REPLACE INTO idempotency_keys VALUES {rows}", keys)
        if accepted:
            append(database, self.flow, self.queue, self.stream, accepted)
        return results

    def _fingerprints(self, database: Connection, keys: list[bytes]) -> dict[bytes, bytes | None]:
        query = (
            "SELECT key, fingerprint FROM idempotency_keys WHERE flow = ? AND +expires > ? "
            f"AND key IN ({', '.join('?' * len(keys))})"
        )
        return dict(database.execute(query, (self.flow, time.time(), *keys))) if keys else {}

    async def streams(self) -> list[InboxStream]:
        """The streams that hold events, oldest first."""
        rows = await self.store.read(
            lambda database: database.execute(
                "SELECT id, name, oldest, next FROM inbox_streams "
                "WHERE flow = ? AND queue = ? AND oldest < next ORDER BY id",
                (self.flow, self.queue),
            ).fetchall()
        )
        return list(map(InboxStream._make, rows))

    async def read(self, stream: InboxStream, start: int, max_bytes: int) -> list[Event]:
        def fetch(database: Connection) -> list[Event]:
            events: list[Event] = []
            size = 0
            for first, row_bytes, packed in database.execute(
                "SELECT position, bytes, events FROM inbox_events WHERE stream = :id "
                "AND position < :end AND position >= (SELECT max(position) FROM inbox_events "
                "WHERE stream = :id AND position <= :start) ORDER BY position",
                {"id": stream.id, "start": start, "end": stream.next},
            ):
                events += unpack(packed)[max(0, start - first) :]
                if (size := size + row_bytes) >= max_bytes:
                    break
            return events

        return await self.store.read(fetch)

    async def prune(self, stream: InboxStream, below: int) -> None:
        def delete(database: Connection) -> None:
            where = "FROM inbox_events WHERE stream = :id AND position < :below AND next <= :below"
            values = {"id": stream.id, "below": below}
            database.execute(
                "UPDATE inbox_streams SET oldest = max(oldest, min(next, :below)), "
                f"bytes = bytes - (SELECT total(bytes) {where}) WHERE id = :id",
                values,
            )
            database.execute(f"DELETE {where}", values)
            database.execute(
                "DELETE FROM inbox_streams WHERE flow = ? AND queue = ? AND oldest = next "
                "AND name != ?",
                (self.flow, self.queue, self.stream),
            )
            database.execute("DELETE FROM idempotency_keys WHERE expires < ?", (time.time(),))

        await self.store.write(delete)


async def waiting_by_flow(store: Store) -> dict[tuple[str, str], int]:
    """How many events each flow's queues hold."""
    rows = await store.read(
        lambda database: database.execute(
            "SELECT flow, queue, sum(next - oldest) FROM inbox_streams WHERE oldest < next "
            "GROUP BY flow, queue"
        ).fetchall()
    )
    return {(flow, queue): count for flow, queue, count in rows}
