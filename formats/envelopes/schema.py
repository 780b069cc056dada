"""Kafka Connect's schemas, from its own JSON or from the marks that its converters leave."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace as changed

from ..schemas import Node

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


def from_nodes(nodes: Mapping[str, Node]) -> Schema:
    """Of the fields that a schema registry's decoder has read."""
    known: dict[int, Schema] = {}
    fields = []
    for name, node in nodes.items():
        own = changed(_from_marks(node.schema, known), field=name)
        fields.append(changed(own, fields=from_nodes(node.fields).fields) if node.fields else own)
    return Schema("struct", fields=fields)


def _from_marks(marked: Any, known: dict[int, Schema]) -> Schema:
    """From a type in Avro's notation, with `connect.name` and `connect.parameters`."""
    if isinstance(marked, list):
        branches = [each for each in marked if each != {"type": "null"}]
        marked = branches[0] if len(branches) == 1 else None
    if not isinstance(marked, Mapping) or "logicalType" in marked:
        return Schema(READY)
    if id(marked) in known:
        return known[id(marked)]
    known[id(marked)] = Schema(READY)  # for a type that contains itself
    kind, name = str(marked.get("type")), marked.get("connect.name")
    kind = "bytes" if marked.get("connect.type") == "bytes" else _CONNECT_TYPES.get(kind, kind)
    parameters = marked.get("connect.parameters")
    known[id(marked)] = Schema(
        kind if name or kind in ("struct", "array", "map", "bytes", HEX) else READY,
        name if isinstance(name, str) else None,
        parameters=parameters if isinstance(parameters, dict) else None,
        fields=[
            changed(_from_marks(each["type"], known), field=each["name"])
            for each in (marked.get("fields", ()) if marked.get("type") == "record" else ())
        ],
        items=_from_marks(marked["items"], known) if "items" in marked else None,
        values=_from_marks(marked["values"], known) if "values" in marked else None,
    )
    return known[id(marked)]
