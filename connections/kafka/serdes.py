"""Keys and values to and from bytes, by the names that Kestra has for the ways."""

import base64
import math
import struct
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from ...config.expressions import as_text, from_json, to_json

NUMBERS = {"SHORT": ">h", "INTEGER": ">i", "LONG": ">q", "FLOAT": ">f", "DOUBLE": ">d"}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_DEPTH = 100
YEAR_10000_MS = 253402300800000


def _known(name: Any) -> Any:
    if name == "AVRO":
        raise ValueError("Headrace has no Avro or schema registry; BINARY passes the bytes on")
    return "BINARY" if name in ("BYTES", "BYTE_ARRAY", "BYTE_BUFFER") else name


Serde = Annotated[
    Literal[
        "STRING", "JSON", "BINARY", "SHORT", "INTEGER", "LONG", "FLOAT", "DOUBLE", "UUID", "VOID"
    ],
    BeforeValidator(_known),
]


def serialize(serde: str, value: Any) -> bytes | None:
    """Raises ValueError."""
    if value is None:
        return None
    if serde == "VOID":
        raise ValueError("VOID takes only null")
    if serde == "JSON":
        return to_json(value)
    if serde == "BINARY":
        return (
            value if isinstance(value, bytes) else base64.b64decode(as_text(value), validate=True)
        )
    if serde not in NUMBERS:
        return as_text(value).encode()
    try:
        number = (float if serde in ("FLOAT", "DOUBLE") else int)(as_text(value))
        return struct.pack(NUMBERS[serde], number)
    except (ValueError, OverflowError, struct.error):
        raise ValueError("it is no number of that kind and size") from None


def deserialize(serde: str, data: bytes | None) -> Any:
    """Raises ValueError."""
    if data is None or serde == "BINARY":
        return data
    if serde == "VOID":
        raise ValueError("it is not null")
    if serde not in NUMBERS:
        text = data.decode()
        return _json(text) if serde == "JSON" else text
    if len(data) != (size := struct.calcsize(NUMBERS[serde])):
        raise ValueError(f"it has {len(data)} bytes, not {size}")
    (number,) = struct.unpack(NUMBERS[serde], data)
    return number if math.isfinite(number) else str(number)


def _json(text: str) -> Any:
    """Storing a value recurses, so one that only just parses could not be stored."""
    level = [value := from_json(text)]
    for _ in range(MAX_DEPTH):
        if not (nested := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(f"it is nested {MAX_DEPTH} deep")


def read_record(
    topic: str, partition: int, record: Any, key: str, value: str
) -> tuple[dict[str, Any], str | None]:
    """Its fields, and why it cannot be used, if so. It then has `keyBytes` and `valueBytes`."""
    time = record.timestamp
    is_time = time is not None and 0 <= time < YEAR_10000_MS
    fields = {
        "topic": topic,
        "partition": partition,
        "offset": record.offset,
        "timestamp": EPOCH + timedelta(milliseconds=time) if is_time else None,
        "headers": [
            {name: None if data is None else data.decode(errors="backslashreplace")}
            for name, data in record.headers
        ],
    }
    decoded = {}
    for part, serde, data in (("key", key, record.key), ("value", value, record.value)):
        try:
            decoded[part] = deserialize(serde, data)
        except ValueError as error:
            place = f"{topic}/{partition} offset {record.offset}"
            raw = {"keyBytes": record.key, "valueBytes": record.value}
            return raw | fields, f"{place}: its {part} cannot be read as {serde}: {error}"
    return decoded | fields, None
