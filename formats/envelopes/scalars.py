"""Connect's and Debezium's types of single values.

Each reader takes a column without nulls, and raises `ValueError` if any of its cells is bad.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...config import types
from ...config.types import ColumnType
from ...engine import cells
from ...engine.conform import conform, spell_moments
from ...engine.rows import Column
from ..json import JsonDecoder
from .schema import HEX, Schema

CONNECT, DATA, TIME = "org.apache.kafka.connect.data.", "io.debezium.data.", "io.debezium.time."
FIRST_SECOND, LAST_SECOND = -62135596800, 253402300799
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
MAX_SCALE = 16383
"""PostgreSQL's, which is the largest."""

Read = Callable[[Column], pa.Array]
Reading = tuple[ColumnType, Read]

_from_base64 = msgspec.json.Decoder(list[bytes]).decode
_check_json = msgspec.json.Decoder(msgspec.Raw).decode
_signed = partial(int.from_bytes, signed=True)
_little_endian = partial(int.from_bytes, byteorder="little")


class Unfit(ValueError):
    """It says why, of a column with one cell. Other errors need no more than the type's name."""


def reading_of(schema: Schema, origin: str | None) -> Reading | None:
    """`origin` is the Debezium connector, if there is one. None for what is not a single value."""
    name = schema.name or ""
    if name in _TIMES:
        # MySQL's TIME may be negative, or beyond 24 hours.
        of_day = origin not in ("mysql", "mariadb")
        return types.TIME if of_day else types.TEXT, partial(_time, _TIMES[name], of_day)
    if name == CONNECT + "Timestamp":  # Debezium uses it for times that have no zone
        kind = types.TIMESTAMPTZ if origin is None else types.TIMESTAMP
        return kind, partial(_timestamp, "ms", kind)
    if name == CONNECT + "Decimal":
        return _decimal_reading(schema)
    if name == DATA + "VariableScaleDecimal":
        return types.NUMBER, partial(_variable_decimal, schema.members["value"])
    if name == DATA + "Bits":
        length = schema.parameter("length") or 65
        kind = types.NUMBER if length > 64 else types.NAMED["ubigint" if length == 64 else "int"]
        return kind, partial(_bits, schema, kind)
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name.startswith(TIME):
        return types.TEXT, partial(_refuse, f"is of the type {name}, which is not known")
    if schema.type in ("bytes", HEX):
        return types.BINARY, lambda column: cells.texts(map(bytes.hex, _bytes(schema, column)))
    return _BY_TYPE.get(schema.type)


def as_bytes(values: pa.Array) -> list[bytes]:
    found: list[bytes] = values.view(pa.binary()).to_pylist()
    return found


def _unfit(column: Column, reason: str) -> Unfit:
    return Unfit(f"{cells.shown(column.as_text()[0].as_py())} {reason}")


def _refuse(reason: str, column: Column) -> pa.Array:
    raise _unfit(column, reason)


def _fitted(kind: ColumnType, column: Column) -> pa.Array:
    values, problems = conform(column, kind)
    if problems or values.null_count:
        raise Unfit(next(iter(problems.values()), f"a blank is no {kind}"))
    return values


def _boolean(column: Column) -> pa.Array:
    return column.values if column.type.kind == "boolean" else _fitted(types.BOOLEAN, column)


def _double(column: Column) -> pa.Array:
    """Java writes NaN as a string, and some doubles with more digits than they need."""
    return column.as_text().cast(pa.float64()).cast(pa.string())


def _json(column: Column) -> pa.Array:
    documents = pc.ascii_trim_whitespace(column.as_text())
    deque(map(_check_json, as_bytes(documents)), maxlen=0)
    return documents


def _bytes(schema: Schema, column: Column) -> list[bytes]:
    if schema.type == HEX:
        return list(map(bytes.fromhex, column.as_text().to_pylist()))
    listed = cells.contents(cells.join('"', column.as_text(), '",'))
    if len(found := _from_base64(b"".join([b"[", listed[:-1], b"]"]))) != len(column.values):
        raise ValueError
    return found


def _bits(schema: Schema, kind: ColumnType, column: Column) -> pa.Array:
    numbers = cells.texts(map(str, map(_little_endian, _bytes(schema, column))))
    return numbers if kind is types.NUMBER else _fitted(kind, Column(numbers, types.NUMBER))


def _decimal_reading(schema: Schema) -> Reading:
    scale, precision = schema.parameter("scale"), schema.parameter("connect.decimal.precision")
    if scale is None:
        return types.NUMBER, partial(_refuse, "is a decimal whose schema has no scale")
    fits = precision and 0 <= scale <= precision <= 38
    kind = types.decimal_type(precision or 0, scale) if fits else types.NUMBER

    def read(column: Column) -> pa.Array:
        # With decimal.format=NUMERIC they are JSON numbers, and 1234 would pass for base64.
        if column.type.kind in types.NUMERIC:
            values = column.values
        elif column.type.kind in ("text", "binary") or _are_strings(column):
            values = _with_point(_unscaled(schema, column), scale)
        else:
            values = column.values
            if len(values) > 1 or values[0].as_py()[0] not in "-0123456789":
                raise ValueError
        return _fitted(kind, Column(values, types.NUMBER)) if fits else values

    return kind, read


def _are_strings(column: Column) -> bool:
    return not pc.starts_with(column.values, '"').false_count


def _unscaled(schema: Schema, column: Column) -> pa.Array:
    if not all(found := _bytes(schema, column)):
        raise ValueError
    try:
        return cells.texts(map(str, map(_signed, found)))
    except ValueError:
        raise _unfit(column, "is a number of more than 4,300 digits") from None


def _with_point(unscaled: pa.Array, scale: int) -> pa.Array:
    if abs(scale) > MAX_SCALE:
        raise Unfit(f"the scale {scale} is beyond {MAX_SCALE}")
    if scale <= 0:
        zero = pc.equal(unscaled, cells.text("0"))
        return pc.if_else(zero, unscaled, cells.join(unscaled, "0" * -scale))
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), scale + 1, "0")
    return _signed_like(unscaled, pc.binary_replace_slice(digits, -scale, -scale, "."))


def _signed_like(numbers: pa.Array, values: pa.Array) -> pa.Array:
    negative = pc.starts_with(numbers, "-")
    return pc.if_else(negative, cells.join("-", values), values) if negative.true_count else values


def _variable_decimal(value: Schema, column: Column) -> pa.Array:
    rows, faults = JsonDecoder().decode(as_bytes(column.values))
    scales, encoded = rows.columns["scale"].values, rows.columns["value"]
    if faults or scales.null_count or encoded.values.null_count:
        raise ValueError
    values = unscaled = _unscaled(value, encoded)
    for scale in pc.unique(scales):
        own = pc.equal(scales, scale)
        spelled = _with_point(unscaled.filter(own), int(scale.as_py()))
        values = pc.replace_with_mask(values, own, spelled)
    return values


def _counts(column: Column) -> pa.Array:
    return _fitted(types.INTEGER, column).cast(pa.int64())


def _check_years(column: Column, counts: pa.Array, first: int, last: int) -> pa.Array:
    bounds = pc.min_max(counts).as_py()
    if bounds["min"] < first or bounds["max"] > last:
        raise _unfit(column, "is infinity, or a date outside the years 1 to 9999")
    return counts


def _date(column: Column) -> pa.Array:
    days = _check_years(column, _counts(column), FIRST_SECOND // 86400, LAST_SECOND // 86400)
    return days.cast(pa.int32()).cast(pa.date32()).cast(pa.string())


def _timestamp(unit: str, kind: ColumnType, column: Column) -> pa.Array:
    return _spelled(column, _counts(column), unit, kind)


def _spelled(column: Column, counts: pa.Array, unit: str, kind: ColumnType) -> pa.Array:
    per = PER_SECOND[unit]
    _check_years(column, counts, FIRST_SECOND * per, (LAST_SECOND + 1) * per - 1)
    return spell_moments(counts.cast(pa.timestamp(unit)), kind)


def _iso_timestamp(kind: ColumnType, column: Column) -> pa.Array:
    text = column.as_text()
    unit = "ns" if pc.match_substring_regex(text, r"\.\d{7}").true_count else "us"
    return _spelled(column, text.cast(pa.timestamp(unit, "UTC")).cast(pa.int64()), unit, kind)


def _iso_local(kind: ColumnType, column: Column) -> pa.Array:
    """Debezium puts a Z even on a date."""
    return _fitted(kind, Column(pc.ascii_rtrim(column.as_text(), "Z"), types.TEXT))


def _time(unit: str, of_day: bool, column: Column) -> pa.Array:
    counts = _counts(column)
    bounds, per_hour = pc.min_max(counts).as_py(), 3600 * PER_SECOND[unit]
    if of_day and not 0 <= bounds["min"] <= bounds["max"] < 24 * per_hour:
        raise _unfit(column, f"{unit} is not a time of day before 24:00")
    size, hour = pc.abs_checked(counts), pa.scalar(per_hour, pa.int64())
    hours = pc.divide(size, hour)
    rest = pc.subtract(size, pc.multiply(hours, hour)).cast(pa.timestamp(unit))
    minutes_on = pc.utf8_slice_codeunits(spell_moments(rest, types.TIMESTAMP), len("1970-01-01 00"))
    clock = cells.join(pc.ascii_lpad(hours.cast(pa.string()), 2, "0"), minutes_on)
    return _signed_like(counts.cast(pa.string()), clock)


def _duration(scale: int, column: Column) -> pa.Array:
    seconds = _with_point(_fitted(types.INTEGER, column), scale)
    return cells.join("PT", pc.ascii_rtrim(pc.ascii_rtrim(seconds, "0"), "."), "S")


_INTEGER: Reading = types.INTEGER, partial(_fitted, types.INTEGER)
_TEXT: Reading = types.TEXT, Column.as_text
_BY_TYPE: dict[str, Reading] = {
    **dict.fromkeys(["int8", "int16", "int32", "int64"], _INTEGER),
    **dict.fromkeys(["float", "double", "float32", "float64"], (types.DOUBLE, _double)),
    "boolean": (types.BOOLEAN, _boolean),
    "string": _TEXT,
}
_TIMES = {
    CONNECT + "Time": "ms",
    TIME + "Time": "ms",
    TIME + "MicroTime": "us",
    TIME + "NanoTime": "ns",
}
_BY_NAME: dict[str, Reading] = {
    CONNECT + "Date": (types.DATE, _date),
    TIME + "Date": (types.DATE, _date),
    TIME + "Timestamp": (types.TIMESTAMP, partial(_timestamp, "ms", types.TIMESTAMP)),
    TIME + "MicroTimestamp": (types.TIMESTAMP, partial(_timestamp, "us", types.TIMESTAMP)),
    TIME + "NanoTimestamp": (types.TIMESTAMP, partial(_timestamp, "ns", types.TIMESTAMP)),
    TIME + "ZonedTimestamp": (types.TIMESTAMPTZ, partial(_iso_timestamp, types.TIMESTAMPTZ)),
    TIME + "IsoTimestamp": (types.TIMESTAMP, partial(_iso_timestamp, types.TIMESTAMP)),
    TIME + "IsoDate": (types.DATE, partial(_iso_local, types.DATE)),
    TIME + "IsoTime": (types.TIME, partial(_iso_local, types.TIME)),
    TIME + "MicroDuration": (types.TEXT, partial(_duration, 6)),
    TIME + "NanoDuration": (types.TEXT, partial(_duration, 9)),
    TIME + "ZonedTime": _TEXT,
    TIME + "Interval": _TEXT,
    TIME + "Year": _INTEGER,
    DATA + "Json": (types.JSON, _json),
}
