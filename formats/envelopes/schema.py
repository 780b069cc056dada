"""Kafka Connect's schemas, from its own JSON or from the marks that its converters leave."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec

READY = "ready"
"""The type of what another format's decoder has read in full."""
HEX = "hex"
"""The type of bytes as the other formats' decoders spell them. Connect's JSON has base64."""
_CONNECT_TYPES = {"record": "struct", "object": "struct", "bytes": HEX, "fixed": HEX}
_CONNECT_TYPES |= {"int": "int64", "long": "int64", "integer": "int64"}


class Schema(msgspec.Struct, dict=True):
    """A default is not among its parts: a null stays a null."""

    type: str
    name: str | None = None
    field: str = ""
    parameters: dict[str, str | int] | None = None
    fields: "list[Schema]" = []
    items: "Schema | None" = None
    keys: "Schema | None" = None
    values: "Schema | None" = None

    @cached_property
    def members(self) -> dict[str, "Schema"]:
        return {each.field: each for each in self.fields}

    @cached_property
    def is_plain(self) -> bool:
        """Its JSON needs no change inside an array or an object."""
        if self.type == "bytes" or (self.name and self.name.startswith(_LOGICAL)):
            return False
        parts = (*self.fields, self.items, self.keys, self.values)
        return all(part.is_plain for part in parts if part)

    def parameter(self, name: str) -> int | None:
        given = (self.parameters or {}).get(name)
        return None if given is None else int(given)


_LOGICAL = ("org.apache.kafka.connect.data.", "io.debezium.data.", "io.debezium.time.")
_decode = msgspec.json.Decoder(Schema | None).decode


@lru_cache(256)
def parse(text: bytes) -> Schema | None:
    schema: Schema | None = _decode(text)
    return schema


def from_marks(marked: Any, field: str = "", around: tuple[int, ...] = ()) -> Schema:
    """From a type in Avro's notation, with `connect.name` and `connect.parameters`."""
    if isinstance(marked, list):
        branches = [each for each in marked if each not in ("null", {"type": "null"})]
        marked = branches[0] if len(branches) == 1 else {}
    if not isinstance(marked, Mapping):
        marked = {"type": marked}
    if id(marked) in around or "logicalType" in marked:
        return Schema(READY, field=field)
    around = (*around, id(marked))
    kind = str(marked.get("type"))
    kind = "bytes" if marked.get("connect.type") == "bytes" else _CONNECT_TYPES.get(kind, kind)
    if kind not in ("struct", "array", "map", "bytes", HEX) and "connect.name" not in marked:
        kind = READY
    return Schema(
        kind,
        marked.get("connect.name"),
        field,
        marked.get("connect.parameters"),
        [from_marks(each["type"], each["name"], around) for each in marked.get("fields", ())],
        items=from_marks(marked["items"], "", around) if "items" in marked else None,
        values=from_marks(marked["values"], "", around) if "values" in marked else None,
    )
