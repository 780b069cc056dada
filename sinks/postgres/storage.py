"""PostgreSQL's types: what fits in each, and what it would change without a word."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...config import types
from ...config.types import ColumnType
from ...connections.postgres import oids
from . import MAX_NAME_BYTES

ANY_DIGITS = 400
"""On each side of the point, in a numeric that declares none. Every double has fewer."""
MONEY_DIGITS = 19
INTEGER_BITS = {"int2": 16, "int4": 32, "int8": 64}
PLAIN = {
    "bool": types.BOOLEAN,
    "bytea": types.BINARY,
    "date": types.DATE,
    "json": types.JSON,
    "jsonb": types.JSON,
    "float8": types.DOUBLE,
    "float4": replace(types.DOUBLE, digits=6),
    "name": replace(types.TEXT, max_bytes=MAX_NAME_BYTES),
    "char": replace(types.TEXT, max_bytes=1),
}
MOMENTS = {"time": types.TIME, "timestamp": types.TIMESTAMP, "timestamptz": types.TIMESTAMPTZ}
FINER = r"\.\d{6}0*[1-9]", "has finer seconds than {} keeps"
OFFSET = r":\d\d(?:\.\d+)? ?[-+][0:]*[1-9]", "has a time zone, which {} would ignore"
CLOCK = r"[ T]\d+:", "has a time of day, which {} would lose"
NO_UNIT = r"^\s*[-+]?[\d.]*[1-9][\d.]*\s*$", "has no unit, as '90 seconds' and PT90S have"
LOSSES = {
    "interval": (FINER, NO_UNIT),
    **dict.fromkeys(("timetz", "tstzrange", "tstzmultirange"), (FINER,)),
    **dict.fromkeys(("tsrange", "tsmultirange"), (FINER, OFFSET)),
    **dict.fromkeys(("daterange", "datemultirange"), (CLOCK,)),
}


@dataclass(frozen=True)
class Storage:
    """A type, with its domains taken off."""

    base: str
    """As `pg_type` calls it, or `enum` or `array`."""
    sql: str
    type: ColumnType
    """It is text where only the server can read a value."""
    losses: tuple[tuple[str, str], ...] = ()
    """Patterns of the values that the server would alter, and how."""
    unbounded: str | None = None
    """For a type whose modifier cuts values short in ways that only the server knows: as SQL,
    the same without it."""
    element: "Storage | None" = None
    point: str = "."
    """Money is read in the server's locale."""

    @property
    def is_any_text(self) -> bool:
        return self.base in ("text", "varchar", "bpchar", "citext")

    @property
    def has_one_spelling(self) -> bool:
        """Whether fitted values are equal for the server only if their texts are."""
        exact = self.type.kind in ("integer", "boolean", "binary", "date", "timestamp")
        return exact or self.base in ("text", "varchar", "bpchar", "enum", "timestamptz")


BIGINT = Storage("int8", "bigint", types.INTEGER)
TEXT = Storage("text", "text", types.TEXT)


def storage_of(described: Mapping[str, Any], element: Storage | None = None) -> Storage:
    """From what `catalog.py` reads of a type."""
    base, sql, modifier = described["base"], described["sql"], described["modifier"]
    if element:
        unbounded = element.unbounded and f"{element.unbounded}[]"
        return Storage("array", sql, replace(types.JSON, name=sql), (), unbounded, element)
    if base == "money":
        scale = len(described["cents"]) - 1 if described["cents"] else 0
        kind = ColumnType("decimal", sql, MONEY_DIGITS - scale, scale)
        return Storage(base, sql, kind, point=(described["cents"] or ".")[0])
    losses = LOSSES.get(base, ())
    if base == "numeric" and (scale := (oids.numeric_digits(modifier) or (0, 0))[1]) < 0:
        losses = ((rf"[1-9]\d{{0,{-scale - 1}}}$", "would be rounded by {}"),)
    unbounded = base if base in ("interval", "timetz") and modifier >= 0 else None
    return Storage(base, sql, replace(_fitting(base, modifier), name=sql), losses, unbounded)


def _fitting(base: str, modifier: int) -> ColumnType:
    if bits := INTEGER_BITS.get(base):
        return ColumnType("integer", low=-(2 ** (bits - 1)), high=2 ** (bits - 1) - 1)
    if base == "numeric":
        precision, scale = oids.numeric_digits(modifier) or (2 * ANY_DIGITS, ANY_DIGITS)
        return ColumnType("decimal", "", max(precision - scale, 0), max(scale, 0))
    if base in MOMENTS:
        return MOMENTS[base] if modifier < 0 else replace(MOMENTS[base], scale=modifier)
    if base in ("varchar", "bpchar") and modifier >= 0:
        return ColumnType("text", max_chars=modifier - oids.HEADER_BYTES, padded=base == "bpchar")
    return PLAIN.get(base, types.TEXT)
