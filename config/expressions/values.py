"""The values of expressions: how they print, and their JSON form."""

import re
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import msgspec

from .errors import ExpressionError
from .limits import MAX_DIGITS

NUMBER = re.compile(r"[+-]?(?:[0-9]+(\.[0-9]*)?|(\.[0-9]+))([eE][+-]?[0-9]{1,9})?")


def _encodable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


_encoder = msgspec.json.Encoder(enc_hook=_encodable, decimal_format="number")
_decoder = msgspec.json.Decoder(float_hook=Decimal)


def to_json(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        raise ExpressionError("the text is not valid Unicode") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise ExpressionError(f"cannot write JSON: {error}") from None


def from_json(data: bytes | str) -> Any:
    """Fractions become `Decimal`, so that no digit is lost."""
    try:
        return _decoder.decode(str(data) if isinstance(data, str) else data)
    except UnicodeError:
        raise ExpressionError("the text is not valid Unicode") from None
    except RecursionError:
        raise ExpressionError("the JSON is nested too deeply") from None
    except ArithmeticError:
        raise ExpressionError("a number in the JSON is out of range") from None
    except ValueError as error:
        raise ExpressionError(str(error)) from None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | PurePath):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < MAX_DIGITS else str(value)
    text = to_json(value).decode()
    return text[1:-1] if isinstance(value, date | time | bytes) else text


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """The value with each text in it changed."""
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


def is_true(text: str) -> bool:
    """Whether a rendered condition holds."""
    return text.strip().lower() not in ("", "false", "0", "-0", "null")


def is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal | float) and not isinstance(value, bool)


def as_number(value: Any) -> int | Decimal:
    """A number, or the text of one."""
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return value
    if isinstance(value, str | float) and (found := NUMBER.fullmatch(str(value).strip())):
        return Decimal(found[0]) if found.lastindex or len(found[0]) > MAX_DIGITS else int(found[0])
    raise ExpressionError(f"expected a number, not {kind_of(value)}")


def kind_of(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if is_number(value):
        return "a number"
    if isinstance(value, list):
        return "a list"
    return "a map" if isinstance(value, Mapping) else "text"
