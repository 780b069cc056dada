"""The table of positions, which lives beside the tables that they describe.

Its columns are `id` (32 bytes: the SHA-256 of the next four, and the primary key), the texts
`target` (up to 64 characters, with an index), `flow`, `sink` and `stream`, the integers `epoch`
and `next_offset`, and the text `mark`. All of them compare exactly, and none is ever null.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

import orjson

from ...config.errors import Halt, Outage
from ...engine.contracts import Advance, Claim, Owner
from ...engine.messages import Position
from .contracts import Database

T = TypeVar("T")
FORMAT = 1
TABLE = "_headrace_positions"
COMMENT = "Headrace positions, format "
ANY_TABLE = "*"
"""The target of a sink whose records choose their tables."""
FIELDS = "fields:"
"""Before a table's name, the row whose mark lists the columns that an upsert has ever set."""
STREAMS_PER_STATEMENT = 200


def _lots(items: Sequence[T]) -> Iterator[Sequence[T]]:
    for first in range(0, len(items), STREAMS_PER_STATEMENT):
        yield items[first : first + STREAMS_PER_STATEMENT]


class Positions:
    """`advance` and the fields are part of the caller's transaction. All else commits."""

    def __init__(self, database: Database, target: str, owner: Owner) -> None:
        """The table is in the schema of its target, if that names one."""
        schema, dot, self._target = target.rpartition(".")
        self._database, self._owner, self._name = database, owner, schema + dot + TABLE
        self._table = database.dialect.table(self._name)

    def _literal(self, text: str) -> str:
        return self._database.dialect.literal(text)

    async def read_all(self, create: bool) -> dict[Owner, dict[str, Position]]:
        database = self._database
        if (comment := await database.comment_on(self._name)) is None:
            await database.roll_back()
            if create:
                statements = database.dialect.create_positions(self._name, f"{COMMENT}{FORMAT}")
                await database.define(statements)
            return {}
        if (found := re.search(rf"{COMMENT}(\d+)", comment)) and int(found[1]) > FORMAT:
            raise Halt(
                f"{TABLE} has format {found[1]}, from a newer Headrace; this one reads {FORMAT}"
            )
        positions: dict[Owner, dict[str, Position]] = {}
        for flow, sink, stream, offset, mark in await database.query(
            f"SELECT flow, sink, stream, next_offset, mark FROM {self._table} "
            f"WHERE target = {self._literal(self._target)}"
        ):
            if not stream.startswith(FIELDS):
                positions.setdefault(Owner(flow, sink), {})[stream] = Position(int(offset), mark)
        await database.roll_back()
        return positions

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        claims = {}
        for some in _lots(sorted(starts, key=self._id)):  # one order of locks for every process
            await self._store({stream: starts[stream] for stream in some}, reset)
            for stream, offset, mark, epoch in await self._database.query(
                f"SELECT stream, next_offset, mark, epoch FROM {self._table} {self._where(some)}"
            ):
                claims[stream] = Claim(Position(int(offset), mark), int(epoch))
            await self._database.commit()
        return claims

    async def advance(self, advances: Sequence[Advance]) -> None:
        for some in _lots(sorted((self._id(each.stream), each) for each in advances)):
            offsets = " ".join(f"WHEN {id} THEN {each.end.offset}" for id, each in some)
            marks = " ".join(f"WHEN {id} THEN {self._literal(each.end.mark)}" for id, each in some)
            unchanged = " OR ".join(
                f"(id = {id} AND epoch = {each.epoch} AND next_offset = {each.start})"
                for id, each in some
            )
            matched = await self._database.execute(
                f"UPDATE {self._table} SET next_offset = CASE id {offsets} END, "
                f"mark = CASE id {marks} END WHERE {unchanged}"
            )
            if matched < len(some):
                which = some[0][1].stream + " or a stream beside it" * (len(some) > 1)
                raise Outage(f"{which} was taken over by another process, or reset")

    async def adopt(self, previous: Owner) -> int:
        target, flow, sink = map(self._literal, (self._target, *previous))
        where = f"WHERE target = {target} AND flow = {flow} AND sink = {sink}"
        await self._database.execute(f"UPDATE {self._table} SET epoch = epoch + 1 {where}")
        found = await self._database.query(
            f"SELECT stream, next_offset, mark FROM {self._table} {where}"
        )
        for some in _lots(found):
            await self._store({name: Position(int(at), mark) for name, at, mark in some}, True)
        await self._database.execute(f"DELETE FROM {self._table} {where}")
        await self._database.commit()
        return sum(not stream.startswith(FIELDS) for stream, _, _ in found)

    async def forget(self, streams: Collection[str]) -> None:
        for some in _lots(sorted(streams, key=self._id)):
            await self._database.execute(f"DELETE FROM {self._table} {self._where(some)}")
            await self._database.commit()

    async def fields(self, table: str) -> list[str]:
        where = self._where([FIELDS + table])
        found = await self._database.query(f"SELECT mark FROM {self._table} {where}")
        return list(orjson.loads(found[0][0])) if found else []

    async def store_fields(self, table: str, fields: Sequence[str]) -> None:
        await self._store({FIELDS + table: Position(0, orjson.dumps(fields).decode())}, True)

    async def _store(self, positions: Mapping[str, Position], replace: bool) -> None:
        dialect, literal = self._database.dialect, self._literal
        owner = ", ".join(map(literal, (self._target, *self._owner)))
        rows = (
            f"({self._id(stream)}, {owner}, {literal(stream)}, 1, {at.offset}, {literal(at.mark)})"
            for stream, at in positions.items()
        )
        changes = [f"epoch = {TABLE}.epoch + 1"]
        if replace:
            changes += [f"{n} = {dialect.incoming.format(n)}" for n in ("next_offset", "mark")]
        await self._database.execute(
            f"INSERT INTO {self._table} VALUES {', '.join(rows)} "
            f"{dialect.on_conflict} {', '.join(changes)}"
        )

    def _where(self, streams: Sequence[str]) -> str:
        return f"WHERE id IN ({', '.join(map(self._id, streams))})"

    def _id(self, stream: str) -> str:
        digest = hashlib.sha256(orjson.dumps([self._target, *self._owner, stream]))
        return self._database.dialect.binary(digest.hexdigest())
