"""From the JSON that Kafka Connect writes to typed columns, at any depth."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...config.types import JSON
from ...engine import cells
from ...engine.conform import Problems
from ...engine.rows import Column
from ..json import BAD_JSON, as_object
from .scalars import Read, Reading, Unfit, as_bytes, reading_of
from .schema import Schema

SEARCH_WAYS = 8
BAD_VALUE = (ValueError, LookupError, OverflowError, *BAD_JSON)

_as_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_PAIR = "pair"


@dataclass(frozen=True)
class Values:
    origin: str | None = None
    """The Debezium connector that wrote them, if any: empty if it is not known which."""

    def typed(self, column: Column, schema: Schema) -> tuple[Column, Problems]:
        """With null for each cell that is not of the schema's type."""
        try:
            return self._strictly(column, schema), {}
        except BAD_VALUE:
            return self._leniently(column, schema)

    def _strictly(self, column: Column, schema: Schema) -> Column:
        if not (reading := self._reading(schema)):
            return column
        kind, read = reading
        values = column.values
        if not values.null_count and len(values):
            values = read(column)
        elif values.null_count < len(values):
            given = read(Column(values.drop_null(), column.type))
            values = pc.replace_with_mask(values, values.is_valid(), given)
        return Column(values, kind, column.absent)

    def _leniently(self, column: Column, schema: Schema) -> tuple[Column, Problems]:
        """Bad values repeat, as infinity does, so only the distinct ones are searched."""
        try:
            kind, read = self._reading(schema) or (column.type, Column.as_text)
        except BAD_VALUE:
            kind, read = column.type, _refuse_schema
        encoded = column.values.dictionary_encode()
        name = (schema.name or schema.type).rpartition(".")[2]
        pieces = list(_search(read, Column(encoded.dictionary, column.type), name))
        values = pa.concat_arrays([cells.texts([]), *(values for values, _ in pieces)])
        reasons = cells.texts(chain(*([reason] * len(values) for values, reason in pieces)))
        reasons = reasons.take(encoded.indices)
        problems = dict(cells.select(reasons, reasons.is_valid()))
        return Column(values.take(encoded.indices), kind, column.absent), problems

    def _reading(self, schema: Schema) -> Reading | None:
        if reading := reading_of(schema, self.origin):
            return reading
        if schema.type not in ("array", "map", "struct", _PAIR):
            return None
        return JSON, Column.as_json if schema.is_plain else partial(self._nested, schema)

    def _nested(self, schema: Schema, column: Column) -> pa.Array:
        documents = as_bytes(column.as_json())
        if schema.type == "map" and schema.keys and schema.keys.type != "string":
            pair = Schema(_PAIR, keys=schema.keys, values=schema.values)
            schema = Schema("array", items=pair)
        if schema.type == "struct":
            return self._structs(list(map(as_object, documents)), schema)
        if schema.type == "map":
            maps = list(map(as_object, documents))
            names = cells.quote(cells.texts(chain(*maps)))
            values = self._each(chain(*map(dict.values, maps)), schema.values)
            return _enclosed("{}", cells.join(names, ":", values), map(len, maps))
        arrays = list(map(_as_array, documents))
        if schema.type == "array":
            return _enclosed("[]", self._each(chain(*arrays), schema.items), map(len, arrays))
        keys, values = zip(*arrays, strict=True)
        return cells.join(
            "[", self._each(keys, schema.keys), ",", self._each(values, schema.values), "]"
        )

    def _structs(self, structs: list[dict[str, msgspec.Raw]], schema: Schema) -> pa.Array:
        names = cells.texts(chain(*structs))
        values = _texts(chain(*map(dict.values, structs)))
        for name, member in schema.members.items():
            if not member.is_plain:
                own = pc.equal(names, cells.text(name))
                values = pc.replace_with_mask(values, own, self._json(values.filter(own), member))
        return _enclosed("{}", cells.join(cells.quote(names), ":", values), map(len, structs))

    def _each(self, values: Iterable[msgspec.Raw], schema: Schema | None) -> pa.Array:
        return self._json(_texts(values), schema) if schema else _texts(values)

    def _json(self, values: pa.Array, schema: Schema) -> pa.Array:
        return self._strictly(Column.from_json(values), schema).as_json().fill_null("null")


def _texts(values: Iterable[msgspec.Raw]) -> pa.Array:
    return pa.array(map(bytes, values), pa.binary()).cast(pa.string())


def _refuse_schema(column: Column) -> pa.Array:
    raise Unfit("its schema lacks a part, or has a parameter that is not a number")


def _search(read: Read, column: Column, name: str) -> Iterator[tuple[pa.Array, str | None]]:
    """Runs of values that were read, and each bad one as a null with its reason."""
    count = len(column.values)
    try:
        if count:
            yield read(column), None
    except BAD_VALUE as error:
        if count > 1:
            size = -(-count // SEARCH_WAYS)
            for start in range(0, count, size):
                yield from _search(read, column.slice(start, start + size), name)
        elif isinstance(error, Unfit):
            yield cells.texts([None]), str(error)
        else:
            shown = cells.shown(column.values[0].as_py())
            yield cells.texts([None]), f"{shown} is not of the type {name}, as its schema says"


def _enclosed(brackets: str, items: pa.Array, sizes: Iterable[int]) -> pa.Array:
    lists = pa.ListArray.from_arrays(pa.array(accumulate(sizes, initial=0), pa.int32()), items)
    return cells.join(brackets[0], pc.binary_join(lists, cells.text(",")), brackets[1])


def as_objects(columns: Mapping[str, Column], length: int) -> pa.Array:
    """Each row as a JSON object of the fields that it has."""
    members = []
    for name, column in columns.items():
        member = cells.join(
            f",{msgspec.json.encode(name).decode()}:", column.as_json().fill_null("null")
        )
        members.append(pc.if_else(column.absent_mask(), cells.text(""), member))
    joined = cells.join(pa.repeat(cells.text(""), length), *members)
    return cells.join("{", pc.utf8_slice_codeunits(joined, 1), "}")
