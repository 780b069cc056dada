"""The table of positions, which lives beside the tables that they describe."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence

import orjson

from ...config.errors import Halt, Outage
from ...connections.mysql.client import NO_SUCH_TABLE, Client, ServerError, literal
from ...engine.contracts import Advance, Claim, Owner
from ...engine.messages import Position

FORMAT = 1
TABLE = "_headrace_positions"
FIELDS_STREAM = ""
"""The row whose mark lists the columns that an upsert has ever set."""
CREATE = f"""CREATE TABLE IF NOT EXISTS {TABLE} (
  id BINARY(32) PRIMARY KEY COMMENT 'SHA-256 of the next four columns',
  target VARCHAR(64) NOT NULL,
  flow VARCHAR(255) NOT NULL,
  sink VARCHAR(255) NOT NULL,
  stream TEXT NOT NULL,
  epoch BIGINT NOT NULL,
  next_offset BIGINT NOT NULL,
  mark LONGTEXT NOT NULL,
  KEY (target)
) ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin COMMENT='Headrace positions, format {FORMAT}'"""
STREAMS_PER_STATEMENT = 500


class Positions:
    def __init__(self, client: Client, target: str, owner: Owner) -> None:
        self._client, self._target, self._owner = client, target, owner

    async def read_all(self, create: bool) -> dict[Owner, dict[str, Position]]:
        try:
            ((_, definition),) = await self._client.rows(f"SHOW CREATE TABLE {TABLE}")
        except ServerError as error:
            if error.code != NO_SUCH_TABLE:
                raise
            if create:
                await self._client.run(CREATE)
            return {}
        found = re.search(r"Headrace positions, format (\d+)", definition)
        if found and int(found[1]) > FORMAT:
            raise Halt(
                f"{TABLE} has format {found[1]}, from a newer Headrace; this one reads {FORMAT}"
            )
        positions: dict[Owner, dict[str, Position]] = {}
        for flow, sink, stream, offset, mark in await self._client.rows(
            f"SELECT flow, sink, stream, next_offset, mark FROM {TABLE} "
            f"WHERE target = {literal(self._target)} AND stream != {literal(FIELDS_STREAM)}"
        ):
            positions.setdefault(Owner(flow, sink), {})[stream] = Position(int(offset), mark)
        return positions

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        claims = {}
        streams = sorted(starts, key=self._id)  # one order of locks for every process
        for first in range(0, len(streams), STREAMS_PER_STATEMENT):
            some = streams[first : first + STREAMS_PER_STATEMENT]
            *_, found, _ = await self._client.run(
                f"BEGIN; {self._store({stream: starts[stream] for stream in some}, reset)};"
                f"SELECT stream, next_offset, mark, epoch FROM {TABLE} "
                f"WHERE id IN ({', '.join(map(self._id, some))}); COMMIT"
            )
            for stream, offset, mark, epoch in found.rows:
                claims[stream] = Claim(Position(int(offset), mark), int(epoch))
        return claims

    async def advance(self, advances: Sequence[Advance]) -> None:
        """Within the caller's transaction."""
        ordered = sorted(advances, key=lambda each: self._id(each.stream))
        for first in range(0, len(ordered), STREAMS_PER_STATEMENT):
            some = ordered[first : first + STREAMS_PER_STATEMENT]
            results = await self._client.run(
                ";".join(
                    f"UPDATE {TABLE} SET next_offset = {end.offset}, mark = {literal(end.mark)} "
                    f"WHERE id = {self._id(stream)} AND epoch = {epoch} AND next_offset = {start}"
                    for stream, epoch, start, end in some
                )
            )
            for advance, result in zip(some, results, strict=True):
                if not result.matched:
                    raise Outage(f"{advance.stream} was taken over by another process, or reset")

    async def adopt(self, previous: Owner) -> int:
        where = (
            f"FROM {TABLE} WHERE target = {literal(self._target)} "
            f"AND flow = {literal(previous.flow)} AND sink = {literal(previous.sink)}"
        )
        found = await self._client.rows(
            f"BEGIN; SELECT stream, next_offset, mark {where} FOR UPDATE"
        )
        for stream, offset, mark in found:
            await self._client.run(self._store({stream: Position(int(offset), mark)}, replace=True))
        await self._client.run(f"DELETE {where}; COMMIT")
        return sum(stream != FIELDS_STREAM for stream, _, _ in found)

    async def forget(self, streams: Collection[str]) -> None:
        ids = sorted(map(self._id, streams))
        for first in range(0, len(ids), STREAMS_PER_STATEMENT):
            some = ", ".join(ids[first : first + STREAMS_PER_STATEMENT])
            await self._client.run(f"BEGIN; DELETE FROM {TABLE} WHERE id IN ({some}); COMMIT")

    def select_fields(self) -> str:
        return f"SELECT mark FROM {TABLE} WHERE id = {self._id(FIELDS_STREAM)}"

    def store_fields(self, fields: Sequence[str]) -> str:
        listed = Position(0, orjson.dumps(fields).decode())
        return self._store({FIELDS_STREAM: listed}, replace=True)

    def _store(self, positions: Mapping[str, Position], replace: bool) -> str:
        owner = ", ".join(map(literal, (self._target, *self._owner)))
        rows = (
            f"({self._id(stream)}, {owner}, {literal(stream)}, 1, {at.offset}, {literal(at.mark)})"
            for stream, at in positions.items()
        )
        moved = ", next_offset = VALUES(next_offset), mark = VALUES(mark)" if replace else ""
        return (
            f"INSERT INTO {TABLE} VALUES {', '.join(rows)} "
            f"ON DUPLICATE KEY UPDATE epoch = epoch + 1{moved}"
        )

    def _id(self, stream: str) -> str:
        digest = hashlib.sha256(orjson.dumps([self._target, *self._owner, stream]))
        return f"X'{digest.hexdigest()}'"
