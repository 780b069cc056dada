"""Avro's bytes as bare numbers, bytes, lists and records, many records at a time.

The libraries get a schema that has the same bytes as the writer's, and none of its meaning: an
enum is a number, a map is a list of pairs, and the fields are `f0`, `f1` and so on. So they can
neither round nor refuse a value. pyruhvro reads it into Arrow, 30 times as fast as fastavro, which
reads into lists the types that pyruhvro cannot. `Values` are either.
"""

import io
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, repeat
from operator import add, contains, is_not, itemgetter
from typing import Any

import fastavro
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyruhvro

from . import BadSchema, BadValue
from .avro_types import Type, is_optional, sole_branch
from .nested import offsets_of

Values = Any

MAX_TYPES = 50_000
END = secrets.randbits(62) | 1 << 61
"""This follows each record, and is read back only if the record is exactly as long as it should
be. Neither library says how much it has read."""
LEAVES = {
    "boolean": ("boolean", pa.bool_()),
    **dict.fromkeys(("int", "long", "enum"), ("long", pa.int64())),
    "float": ("float", pa.float32()),
    "double": ("double", pa.float64()),
    **dict.fromkeys(("bytes", "string", "fixed"), ("bytes", pa.binary())),
}
NO_VALUE = {"type": "enum", "name": "NoValue", "symbols": []}
NOT_BRANCHES = ["NoValue"] * 64
"""fastavro counts a negative branch of a union from its end, and so meets these."""
MISFIT = "the record is cut short, corrupt or has bytes left over, by its Avro schema"


def _written(parsed: Any, value: Any) -> bytes:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, parsed, value)
    return buffer.getvalue()


def writer(schema: Type) -> Callable[[Any], bytes]:
    parsed = fastavro.parse_schema(_Bare(native=False).ended(schema))
    return lambda value: _written(parsed, {"f0": value, "f1": END})[: -len(_END_BYTES)]


_long = partial(_written, "long")
_END_BYTES = _long(END)


class Wire:
    def __init__(self, schema: Type) -> None:
        self._native = self._parsed = None
        if _suits_pyruhvro(schema):
            self._native = orjson.dumps(_Bare(native=True).ended(schema)).decode()
        else:
            records = {"type": "array", "items": _Bare(native=False, traps=True).ended(schema)}
            self._parsed = fastavro.parse_schema([NO_VALUE, records])

    def read(self, bodies: Iterable[bytes]) -> Values:
        records = list(map(add, bodies, repeat(_END_BYTES)))
        try:
            if self._native:
                read = pyruhvro.deserialize_array(records, self._native).to_struct_array()
            else:
                block = b"".join([_long(1), _long(len(records)), *records, _long(0)])
                read = fastavro.schemaless_reader(io.BytesIO(block), self._parsed or "null")
        except (ValueError, EOFError, IndexError, OverflowError):
            raise BadValue(MISFIT) from None
        ends = leaf(field(read, 1), "long")
        if len(ends) != len(records) or pc.not_equal(ends, END).true_count:
            raise BadValue(MISFIT)
        return field(read, 0)


def _parts(schema: Type) -> list[Type]:
    if isinstance(schema, list):
        return schema
    if schema["type"] == "record":
        return [each["type"] for each in schema["fields"]]
    return {"array": [schema.get("items")], "map": [schema.get("values")]}.get(schema["type"], [])


def _every_type(schema: Type) -> Iterator[tuple[Type, tuple[Type, ...]]]:
    """With the types around it. A recursive one is not followed into itself."""
    pending: list[tuple[Type, tuple[Type, ...]]] = [(schema, ())]
    for _ in range(MAX_TYPES):
        if not pending:
            return
        yield (found := pending.pop())
        each, around = found
        if not any(each is outer for outer in around):
            pending += [(part, (*around, each)) for part in _parts(each)]
    raise BadSchema(f"it has more than {MAX_TYPES:,} types when it is written out")


def _suits_pyruhvro(schema: Type) -> bool:
    def suits(each: Type, around: tuple[Type, ...]) -> bool:
        if len(around) > 24 or any(each is outer for outer in around):
            return False
        if isinstance(each, list):
            # Arrow gives a null record room for all its fields, and a list can be long.
            in_list = any(isinstance(x, dict) and x["type"] != "record" for x in around)
            wide = any(branch["type"] == "record" for branch in each)
            return is_optional(each) and not (in_list and wide)
        if each["type"] == "null":
            return bool(around) and isinstance(around[-1], list)
        return each["type"] != "fixed" and not (each["type"] == "record" and not each["fields"])

    try:
        return all(suits(*found) for found in _every_type(schema))
    except BadSchema:
        return False


def takes_no_bytes(schema: Type) -> bool:
    return all(
        isinstance(each, dict) and each["type"] in ("null", "record")
        for each, _ in _every_type(schema)
    )


class _Bare:
    def __init__(self, native: bool, traps: bool = False) -> None:
        self._native, self._traps, self._count = native, traps, 0
        self._names: dict[int, str] = {}

    def ended(self, schema: Type) -> Any:
        return self._record([schema, {"type": "long"}])

    def _name(self) -> str:
        self._count += 1
        return f"T{self._count}"

    def _record(self, parts: list[Type], name: str = "", first: int = 0) -> Any:
        fields = [{"name": f"f{n}", "type": self._of(each)} for n, each in enumerate(parts, first)]
        return {"type": "record", "name": name or self._name(), "fields": fields}

    def _of(self, schema: Type) -> Any:
        if isinstance(schema, list):
            if is_optional(schema):
                branches = list(map(self._of, schema))
            else:  # each in a record, whose field says which branch it is
                branches = [self._record([each], first=n) for n, each in enumerate(schema)]
            return branches + NOT_BRANCHES if self._traps else branches
        match schema["type"]:
            case "null":
                return "null"
            case "record":
                if id(schema) in self._names and not self._native:
                    return self._names[id(schema)]
                self._names[id(schema)] = name = self._name()
                takes_no_bytes(schema)  # it raises if reading no bytes would never end
                return self._record(_parts(schema), name)
            case "array":
                # No count of items that take no bytes is too large for a record to claim. Given
                # a byte each they run out, and a list that has any is refused afterwards.
                items = schema["items"]
                bare = "boolean" if takes_no_bytes(items) else self._of(items)
                return {"type": "array", "items": bare}
            case "map":
                pair = self._record([{"type": "string"}, schema["values"]])
                return {"type": "array", "items": pair}
            case "fixed":
                return {"type": "fixed", "name": self._name(), "size": schema["size"]}
        bare = LEAVES[schema["type"]][0]
        # pyruhvro has no bytes, but copies a string without looking at it.
        return "string" if self._native and bare == "bytes" else bare


def leaf(values: Values, kind: str) -> pa.Array:
    arrow_type = LEAVES[kind][1]
    return pa.array(values, arrow_type) if isinstance(values, list) else values.view(arrow_type)


def field(values: Values, number: int) -> Values:
    name = f"f{number}"
    return list(map(itemgetter(name), values)) if isinstance(values, list) else values.field(name)


def items(values: Values) -> tuple[Values, pa.Array]:
    """Those of all the lists, and where each list starts."""
    if isinstance(values, list):
        return list(chain.from_iterable(values)), offsets_of(list(map(len, values)))
    return values.flatten(), pc.subtract(values.offsets, values.offsets[0])


def branches(values: Values, union: list[Type]) -> Iterator[tuple[Type, pa.Array, Values]]:
    """Each branch, which of the values are of it, and those values."""
    if not is_optional(union):
        for number, branch in enumerate(union):
            chosen = list(map(contains, values, repeat(f"f{number}")))
            own = field(list(compress(values, chosen)), number)
            yield branch, pa.array(chosen, pa.bool_()), own
        return
    if isinstance(values, list):
        chosen = list(map(is_not, values, repeat(None)))
        present, own = pa.array(chosen, pa.bool_()), list(compress(values, chosen))
    else:
        present, own = values.is_valid(), values.drop_null()
    yield sole_branch(union), present, own
    yield {"type": "null"}, pc.invert(present), [None] * present.false_count


def of_default(schema: Type, default: Any) -> Any:
    """A field's default, which is written in JSON, as fastavro would have read it."""
    if isinstance(schema, list):
        fitting = (each for each in schema if (each["type"] == "null") == (default is None))
        value = of_default(branch := next(fitting, schema[0]), default)
        number = next(n for n, each in enumerate(schema) if each is branch)
        return value if is_optional(schema) else {f"f{number}": value}
    match schema["type"], default:
        case "record", dict():
            return {
                f"f{n}": of_default(each["type"], default.get(each["name"], each.get("default")))
                for n, each in enumerate(schema["fields"])
            }
        case "array", list():
            return [of_default(schema["items"], each) for each in default]
        case "map", dict():
            pairs = default.items()
            return [{"f0": k.encode(), "f1": of_default(schema["values"], v)} for k, v in pairs]
        case "enum", str() if default in schema["symbols"]:
            return schema["symbols"].index(default)
        case "string", str():
            return default.encode()
        case "bytes" | "fixed", str() if max(default, default="") <= "\xff":
            return default.encode("latin-1")
        case "float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity":
            return float(default)
        case "int" | "long", int() if -(2**63) <= default < 2**63:
            return int(default)
        case ("boolean", bool()) | ("null", None):
            return default
    raise BadValue("its default in the reader's schema is not of its type")
