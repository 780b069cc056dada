"""The types of columns, as flows declare them and as tables have them."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .errors import suggest

Kind = Literal[
    "null",  # no value in it says what it is
    "untyped",  # a CSV cell or a form field: text that may spell a number
    "text",
    "number",  # any JSON number, as it was written
    "integer",
    "decimal",
    "double",
    "boolean",
    "json",  # each cell is a JSON value: nested data, or a field whose kind varies
    "binary",  # each cell is in hexadecimal
    "date",
    "time",
    "timestamp",
    "timestamptz",
]
NUMERIC = frozenset({"number", "integer", "decimal", "double"})

DecimalMark = Literal["", ".", ",", "?"]
"""Empty if nothing is known. With `?`, even `1.234` is in doubt."""
DateOrder = Literal["", "dmy", "mdy"]


class Style(NamedTuple):
    """How a column of text spells numbers and dates, as its file shows or the flow declares."""

    decimal_mark: DecimalMark = ""
    date_order: DateOrder = ""
    holds: Literal["", "numbers", "pairs", "dates"] = ""
    """Set if its values are these, and not plainly spelled. `pairs` are the likes of `1,2`, where
    nothing else shows whether they are numbers or lists."""


NO_STYLE = Style()


@dataclass(frozen=True, slots=True)
class ColumnType:
    kind: Kind
    name: str = ""
    """What messages call it."""
    digits: int = 38
    """Before the decimal point. For a double, the significant digits that always survive."""
    scale: int = 0
    """After the decimal point, of a decimal or of the seconds."""
    low: int = -(2**63)
    high: int = 2**63 - 1
    """The range of an integer, of a time in seconds, or of a timestamp in seconds since 1970."""
    max_chars: int | None = None
    max_bytes: int | None = None
    padded: bool = False
    """Fixed width: the store pads short values, and takes trailing spaces for padding."""
    basic_plane: bool = False
    """It holds no character beyond U+FFFF."""
    choices: tuple[str, ...] | None = None
    float_numbers: bool = False
    """JSON whose fractions are stored as binary floats."""
    style: Style = NO_STYLE

    def __str__(self) -> str:
        return self.name or self.kind


NULL = ColumnType("null")
UNTYPED = ColumnType("untyped")
TEXT = ColumnType("text")
NUMBER = ColumnType("number")
INTEGER = ColumnType("integer")
DOUBLE = ColumnType("double", digits=15)
BOOLEAN = ColumnType("boolean")
JSON = ColumnType("json")
BINARY = ColumnType("binary")
DATE = ColumnType("date")
TIME = ColumnType("time", scale=6, low=0, high=24 * 3600 - 1)
TIMESTAMP = ColumnType("timestamp", scale=6)
TIMESTAMPTZ = ColumnType("timestamptz", scale=6)

NAMED = {
    "text": TEXT,
    "string": TEXT,
    "varchar": TEXT,
    "integer": INTEGER,
    "int": INTEGER,
    "bigint": INTEGER,
    "ubigint": ColumnType("integer", "ubigint", low=0, high=2**64 - 1),
    "double": DOUBLE,
    "boolean": BOOLEAN,
    "json": JSON,
    "binary": BINARY,
    "date": DATE,
    "time": TIME,
    "timestamp": TIMESTAMP,
    "datetime": TIMESTAMP,
    "timestamptz": TIMESTAMPTZ,
}


def decimal_type(precision: int, scale: int) -> ColumnType:
    return ColumnType("decimal", f"decimal({precision},{scale})", precision - scale, scale)


def parse_type(spelling: str) -> ColumnType:
    text = spelling.lower().replace(" ", "")
    if sized := re.fullmatch(r"decimal\((\d+)(?:,(\d+))?\)", text):
        precision, scale = int(sized[1]), int(sized[2] or 0)
        if not 0 < precision <= 38 or scale > min(precision, 30):
            raise ValueError("a decimal has 1 to 38 digits, at most 30 of them after the point")
        return decimal_type(precision, scale)
    if sized := re.fullmatch(r"varchar\(([1-9]\d*)\)", text):
        return ColumnType("text", text, max_chars=int(sized[1]))
    if text.startswith("decimal"):
        raise ValueError('write a decimal with its digits, and inside { } quoted: "decimal(10,2)"')
    if text not in NAMED:
        raise ValueError(f"unknown type '{spelling}'; {suggest(text, [*NAMED, 'decimal(10,2)'])}")
    return NAMED[text]
