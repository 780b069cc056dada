"""PostgreSQL's built-in types that have a like among ours. Their OIDs never change."""

from ...config import types

BOOL, BYTEA, INT8, INT2, INT4, TEXT, OID = 16, 17, 20, 21, 23, 25, 26
JSON, FLOAT4, FLOAT8, BPCHAR, VARCHAR = 114, 700, 701, 1042, 1043
DATE, TIME, TIMESTAMP, TIMESTAMPTZ = 1082, 1083, 1114, 1184
MONEY, NUMERIC, UUID, JSONB = 790, 1700, 2950, 3802

TYPES = {
    **dict.fromkeys((INT2, INT4, INT8, OID), types.INTEGER),
    **dict.fromkeys((FLOAT4, FLOAT8), types.DOUBLE),
    **dict.fromkeys((TEXT, BPCHAR, VARCHAR, UUID), types.TEXT),
    **dict.fromkeys((JSON, JSONB), types.JSON),
    BOOL: types.BOOLEAN,
    BYTEA: types.BINARY,
    NUMERIC: types.NUMBER,
    DATE: types.DATE,
    TIME: types.TIME,
    TIMESTAMP: types.TIMESTAMP,
    TIMESTAMPTZ: types.TIMESTAMPTZ,
}
HEADER_BYTES = 4
"""The modifiers of numeric, varchar and char count them in."""


def numeric_digits(modifier: int) -> tuple[int, int] | None:
    """The precision and the scale, which may be negative."""
    if modifier < HEADER_BYTES:
        return None
    precision, scale = divmod(modifier - HEADER_BYTES, 1 << 16)
    return precision, (scale ^ 1024) - 1024
