"""Records in the schema registry's wire format: a zero, the id of a schema, and a value."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from ...config.types import ColumnType
from ...engine import cells
from ...engine.messages import TooWide
from ...engine.rows import MAX_COLUMNS, SOLE_KEY, Column, Fault, Faults, Rows
from ..json import MAX_CELLS

HEADER_BYTES = 5
SEARCH_WAYS = 16
"""Records that cannot be read together are tried again in this many lots."""

header_of = itemgetter(slice(HEADER_BYTES))
body_of = itemgetter(slice(HEADER_BYTES, None))


def is_framed(record: bytes | None) -> bool:
    return record is not None and len(record) >= HEADER_BYTES and record[0] == 0


def schema_id(record: bytes) -> int:
    return int.from_bytes(record[1:HEADER_BYTES])


class BadSchema(Exception):
    """No record with this schema can be read."""


class BadValue(Exception):
    """At least one of the records cannot be read."""

    def __init__(self, reason: str, field: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.field = reason, field


class Node(NamedTuple):
    """One field, of records that share a schema."""

    column: Column
    """Of a record that was opened, it has `{}` or null."""
    schema: Mapping[str, Any] = {}
    """What the schema says of the field's type, such as `connect.name`."""
    fields: Mapping[str, "Node"] = {}
    """Of a record that was opened. Each is null where the record is."""


class Tree(NamedTuple):
    record: pa.Array
    """For each cell, the index of its record."""
    fields: Mapping[str, Node]


class Selection(NamedTuple):
    wanted: Collection[str] | None = None
    """The top-level fields that are needed, if not all."""
    opened: Collection[str] = ()
    """The top-level records to give field by field, and not as JSON."""

    def wants(self, name: str) -> bool:
        return self.wanted is None or name in self.wanted


class Schema(Protocol):
    @property
    def format(self) -> str: ...

    @property
    def types(self) -> Mapping[str, ColumnType]:
        """Of its fields, and as `a.b` of those one level down. `SOLE_KEY` is a bare value."""

    def read(self, records: Sequence[bytes], selection: Selection) -> dict[str, Node]:
        """From whole records, header and all. Raises `BadValue`."""


class Family:
    """Schemas that agree on the types of their fields, so that their records can share a batch.

    A column has one type, and so a value would otherwise depend on the records beside it.
    """

    def __init__(self, format: str) -> None:
        self.format = format
        self.members: dict[bytes, Schema] = {}
        """By the start of their records."""
        self._types: dict[str, ColumnType] = {}

    def admit(self, header: bytes, schema: Schema) -> bool:
        own, known = schema.types, self._types
        if self.format == "jsonSchema" or SOLE_KEY in own or SOLE_KEY in known:
            agrees = own == known  # JSON may have fields that its schema does not name
        else:
            agrees = all(known.get(name, kind) == kind for name, kind in own.items())
        if schema.format != self.format or (self.members and not agrees):
            return False
        self.members[header], self._types = schema, {**known, **own}
        return True


@dataclass(frozen=True)
class SchemaDecoder:
    family: Family
    wanted: frozenset[str] | None = None
    bare: str = "value"
    """The column of a value that is not a record."""

    @property
    def recipe(self) -> Mapping[str, str]:
        return {"format": self.family.format}

    def raw(self, record: bytes) -> bytes:
        return record

    def decode(self, records: Sequence[bytes | None]) -> tuple[Rows, Faults]:
        trees, faults = self.decode_trees(records)
        parts = [
            Rows({name: node.column for name, node in fields.items()}, record)
            for record, fields in trees
        ]
        return Rows.merge(parts), faults

    def decode_trees(
        self, records: Sequence[bytes | None], opened: Collection[str] = ()
    ) -> tuple[list[Tree], Faults]:
        """Each record is in one tree, or has a fault. Only a key can be None."""
        wanted = None if self.wanted is None else self.wanted | {SOLE_KEY}
        trees: list[Tree] = []
        faults: Faults = {}
        for header, indices, lot in _by_header(records):
            if header is None:
                faults.update(dict.fromkeys(indices.to_pylist(), Fault("no key")))
                continue
            reading = _Reading(self.family.members[header], Selection(wanted, opened), faults)
            for record, fields in reading.trees(indices, lot):
                named = {name or self.bare: node for name, node in fields.items()}
                trees.append(Tree(record, named if SOLE_KEY in fields else fields))
        width = len({name for tree in trees for name in tree.fields})
        if len(trees) > 1 and (width > MAX_COLUMNS or width * len(records) > MAX_CELLS):
            raise TooWide
        return trees, faults


def _by_header(
    records: Sequence[Any],
) -> Iterator[tuple[bytes | None, pa.Array, Sequence[bytes]]]:
    if None in records:
        headers = [record and header_of(record) for record in records]
    else:
        headers = list(map(header_of, records))
    if len(distinct := dict.fromkeys(headers)) == 1:
        yield headers[0], pa.arange(0, len(records)), records
        return
    groups: dict[bytes | None, list[int]] = {header: [] for header in distinct}
    for index, header in enumerate(headers):
        groups[header].append(index)
    for header, indices in groups.items():
        yield header, cells.integers(indices), list(map(records.__getitem__, indices))


@dataclass
class _Reading:
    schema: Schema
    selection: Selection
    faults: Faults

    def trees(self, indices: pa.Array, records: Sequence[bytes]) -> Iterator[Tree]:
        try:
            yield Tree(indices, self.schema.read(records, self.selection))
        except BadValue as error:
            if len(records) == 1:
                self.faults[indices[0].as_py()] = Fault(error.reason, error.field or None)
                return
            size = -(-len(records) // SEARCH_WAYS)
            for start in range(0, len(records), size):
                lot = slice(start, start + size)
                yield from self.trees(indices[lot], records[lot])
