"""Finding the decoder of each record, by the schema that it names."""

import asyncio
import time
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from ...config.errors import Halt
from ...config.registry import SchemaRegistry
from ...engine.threads import in_thread
from ...formats.schemas import (
    HEADER_BYTES,
    TOO_LARGE,
    BadSchema,
    BadValue,
    Family,
    Registered,
    all_start_with,
    is_framed,
    schema_id,
)

if TYPE_CHECKING:
    from ..registry import Registry

READERS = {
    "avro": "avro:Avro",
    "protobuf": "protobuf:Protobuf",
    "jsonSchema": "json_schema:JsonSchema",
}
NAMES = {"avro": "Avro", "protobuf": "Protobuf", "jsonSchema": "JSON Schema"}
FORGET_SECONDS = 10
"""How long an id that could not be used is not asked for again."""
NO_REGISTRY = (
    "it starts with the id of a schema ({}), as Avro, Protobuf and JSON Schema records do; "
    "set schemaRegistry on the connection, and neither format: json nor records"
)

Verdict = Family | str | None
"""Why a record cannot be read, if it cannot. None for one that names no schema."""


class _Known(NamedTuple):
    format: str
    registered: Registered


class Catalog:
    """Its methods raise `Outage`."""

    def __init__(
        self, settings: SchemaRegistry | None, insist: str | None = None, reader: int | None = None
    ) -> None:
        """`insist` is the only format to take. `reader` is the id of the schema to read as."""
        self._registry = None
        if settings:
            from ..registry import Registry  # without one, no HTTP library is loaded

            self._registry = Registry(settings)
        self._insist, self._reader = insist, reader
        self._known: dict[int, _Known] = {}
        self._unusable: dict[int, str] = {}
        self._forget_at = 0.0
        self._families: list[Family] = []
        self._by_header: dict[bytes, Family] = {}
        self._asking = asyncio.Lock()

    async def verdicts(self, records: Sequence[bytes | None]) -> list[Verdict]:
        """One for each record, or a single one for all those that are not None."""
        if time.monotonic() > self._forget_at:
            self._unusable, self._forget_at = {}, time.monotonic() + FORGET_SECONDS
        filled = list(filter(None, records))
        if not records or (not self._insist and (not filled or min(filled)[0])):
            return [None]
        if filled and (len(filled) == len(records) or b"" not in records):
            header, verdict = await self._judge(filled[0])
            if header and all_start_with(header, filled):
                return [verdict]
        found: dict[bytes, Verdict] = {}
        verdicts = []
        for record in records:
            # Most headers end with the id, and most others one byte later.
            start = record[: HEADER_BYTES + 1] if record else b""
            verdict = found.get(start[:HEADER_BYTES]) or found.get(start)
            if not verdict and record is not None:
                header, verdict = await self._judge(record)
                if header:
                    found[header] = verdict
            verdicts.append(verdict)
        return verdicts

    async def _judge(self, record: bytes) -> tuple[bytes, Verdict]:
        """The verdict holds for all that start with the header, if there is one."""
        if not is_framed(record):
            wanted = self._insist and NAMES[self._insist]
            return b"", wanted and f"it does not start with the id of a schema, as {wanted} must"
        id, header = schema_id(record), record[:HEADER_BYTES]
        if not self._registry:
            return header, NO_REGISTRY.format(id)
        known = self._known.get(id) or await self._learn(self._registry, id)
        if isinstance(known, str):
            return header, known
        if self._insist not in (None, known.format):
            return header, f"its schema {id} is {NAMES[known.format]}, not {NAMES[self._insist]}"
        reader = await self._reader_for(self._registry, known)
        if reader.format != known.format:
            return header, f"its schema {id} is {NAMES[known.format]}, and readerSchema is not"
        try:
            header = known.registered.header_of(record)
        except BadValue as error:
            return b"", error.reason
        try:
            return header, self._by_header.get(header) or self._admit(header, known, reader)
        except (BadSchema, BadValue, RecursionError) as error:
            return header, _unusable(id, error)

    async def _reader_for(self, registry: "Registry", written: _Known) -> _Known:
        if self._reader is None:
            return written
        reader = self._known.get(self._reader) or await self._learn(registry, self._reader)
        if isinstance(reader, str):
            raise Halt(f"readerSchema: {reader}")
        return reader

    async def _learn(self, registry: "Registry", id: int) -> _Known | str:
        async with self._asking:
            if found := self._known.get(id) or self._unusable.get(id):
                return found
            try:
                if source := await registry.source(id) if id < 2**31 else None:
                    reader = resolve_name(f"headrace.formats.schemas.{READERS[source.format]}")
                    self._known[id] = _Known(source.format, await in_thread(reader, source))
                    return self._known[id]
                problem = f"{registry} has no schema {id}"
            except BadSchema as error:
                problem = _unusable(id, error)
            self._unusable[id] = problem
            return problem

    def _admit(self, header: bytes, written: _Known, reader: _Known) -> Family:
        schema = written.registered.schema_for(header, reader.registered)
        for family in [*self._families, new := Family(written.format)]:
            if family.admit(written.format, header, schema):
                break
        self._families += [new] if family is new else []
        self._by_header[header] = family
        return family


def _unusable(id: int, error: Exception) -> str:
    if isinstance(error, BadValue) and error.field:
        return f"the schema {id} cannot be used: {error.field}: {error}"
    return (
        f"the schema {id} cannot be used: "
        f"{TOO_LARGE if isinstance(error, RecursionError) else error}"
    )
