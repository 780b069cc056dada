"""The values in the rows that a server sends, as the bytes of their text."""

import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG

Cells = list[bytes | None]

NULL, TWO_BYTES, THREE_BYTES = 0xFB, 0xFC, 0xFD
NUMBERS = {
    FIELD_TYPE.TINY: (pa.int8(), pa.uint8()),
    FIELD_TYPE.SHORT: (pa.int16(), pa.uint16()),
    FIELD_TYPE.YEAR: (pa.int16(), pa.uint16()),
    FIELD_TYPE.INT24: (pa.int32(), pa.uint32()),
    FIELD_TYPE.LONG: (pa.int32(), pa.uint32()),
    FIELD_TYPE.LONGLONG: (pa.int64(), pa.uint64()),
    FIELD_TYPE.FLOAT: (pa.float32(), pa.float32()),
    FIELD_TYPE.DOUBLE: (pa.float64(), pa.float64()),
}
"""As the binary protocol packs them: signed, and unsigned."""
MOMENT, DURATION = struct.Struct("<HBBBBBI"), struct.Struct("<?IBBBI")
"""The server leaves out their last parts where those are zero."""


class BinaryFields(list[Any]):
    """The fields of a result whose rows are in the binary protocol."""


def cells_by_field(fields: Sequence[Any], packets: list[bytes]) -> list[Cells]:
    binary = isinstance(fields, BinaryFields)
    values = _split_binary(fields, packets) if binary else _split_text(packets)
    columns = [values[number :: len(fields)] for number in range(len(fields))]
    return list(map(_printed, fields, columns)) if binary else columns


def _long_length(data: bytes, at: int, first: int) -> tuple[int, int]:
    """A length that its first byte could not hold, and where it ends."""
    end = at + (2 if first == TWO_BYTES else 3 if first == THREE_BYTES else 8)
    return int.from_bytes(data[at:end], "little"), end


def _split_text(packets: list[bytes]) -> Cells:
    """Every value of every row. Each has its length in front."""
    data = b"".join(packets)
    values: Cells = []
    add, at, end = values.append, 0, len(data)
    while at < end:
        length = data[at]
        at += 1
        if length == NULL:
            add(None)
            continue
        if length > NULL:
            length, at = _long_length(data, at, length)
        add(data[at : (at := at + length)])
    return values


def _split_binary(fields: Sequence[Any], packets: list[bytes]) -> Cells:
    """A row has a zero byte, two spare bits, and a bit for each null. Numbers have no length."""
    widths = [NUMBERS[f.type_code][0].byte_width if f.type_code in NUMBERS else 0 for f in fields]
    layout = [(4 << number, width) for number, width in enumerate(widths)]
    first = 1 + (len(fields) + 9) // 8
    values: Cells = []
    add = values.append
    for data in packets:
        nulls, at = int.from_bytes(data[1:first], "little"), first
        for bit, length in layout:
            if nulls & bit:
                add(None)
                continue
            if not length:
                length = data[at]
                at += 1
                if length > NULL:
                    length, at = _long_length(data, at, length)
            add(data[at : (at := at + length)])
    return values


def _printed(field: Any, packed: Cells) -> Cells:
    if field.type_code in NUMBERS:
        kind = NUMBERS[field.type_code][bool(field.flags & FLAG.UNSIGNED)]
        texts = pa.array(packed, pa.binary(kind.byte_width)).view(kind).cast(pa.string())
        printed: Cells = pc.replace_substring(texts, "e+", "e").cast(pa.binary()).to_pylist()
        return printed
    if field.type_code in (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP):
        return [None if each is None else _moment(each, field) for each in packed]
    if field.type_code == FIELD_TYPE.TIME:
        return [None if each is None else _duration(each, field) for each in packed]
    return packed


def _moment(packed: bytes, field: Any) -> bytes:
    parts = MOMENT.unpack(packed.ljust(MOMENT.size, b"\0"))
    if field.type_code == FIELD_TYPE.DATE:
        return b"%04d-%02d-%02d" % parts[:3]
    return b"%04d-%02d-%02d %02d:%02d:%02d" % parts[:6] + _fraction(parts[6], field.scale)


def _duration(packed: bytes, field: Any) -> bytes:
    negative, days, hours, *rest, micros = DURATION.unpack(packed.ljust(DURATION.size, b"\0"))
    clock = b"%s%02d:%02d:%02d" % (b"-" * negative, 24 * days + hours, *rest)
    return clock + _fraction(micros, field.scale)


def _fraction(micros: int, digits: int) -> bytes:
    return (b".%06d" % micros)[: digits + 1] if digits else b""
