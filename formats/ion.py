"""Row files, in which tasks pass rows to each other: Amazon Ion text, a value a line.

We quote names as JSON does, so a row that needs no more than JSON has is a line of JSON too.
Local times are strings under the annotations that Kestra gives them.
"""

import math
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from io import BytesIO
from json.encoder import encode_basestring
from typing import IO, Any

from amazon.ion import simpleion
from amazon.ion.core import IonType, Timestamp, TimestampPrecision
from amazon.ion.exceptions import IonException

from .options import MAX_RECORD_BYTES, Unreadable

BINARY_MAGIC = b"\xe0\x01\x00\xea"
SYMBOL_ID = r"\$\d+"
"""As a name in double quotes, the library takes this for a number in its table of symbols."""

_MODELS = simpleion.IonPyValueModel
_BARE = _MODELS.MAY_BE_BARE | _MODELS.SYMBOL_AS_TEXT | _MODELS.STRUCT_AS_STD_DICT
_BAD_ION = (IonException, ValueError, ArithmeticError, RecursionError)
_PLAIN = frozenset({str, int, float, bool, bytes, Decimal, type(None)})
_FINER_THAN_PYTHON = re.compile(r"\.\d{6}0*[1-9]")


def dump(rows: Iterable[Any], file: IO[bytes]) -> int:
    """Returns how many there were. Raises `ValueError` for a value that Ion cannot hold."""
    count = 0
    for row in rows:
        file.write(f"{spell(row)}\n".encode())
        count += 1
    return count


def load(file: IO[bytes], longest: int = MAX_RECORD_BYTES) -> Iterator[Any]:
    """From text or binary Ion. Raises `Unreadable` after the values before the trouble."""
    count = 0
    try:
        for value in simpleion.load(
            file,
            single_value=False,
            parse_eagerly=False,
            value_model=_BARE,
            text_buffer_size_limit=longest,
        ):
            yield _native(value)
            count += 1
    except _BAD_ION as error:
        cause = str(error).strip().removeprefix("IERR_").replace("_", " ").lower()
        raise Unreadable(count + 1, f"not Ion ({cause})") from None


def loads(line: bytes) -> Any:
    """The one value in a line. Raises `ValueError`."""
    try:
        values = list(load(BytesIO(line), len(line) + 4096))
    except Unreadable as error:
        raise ValueError(error.cause) from None
    if len(values) != 1:
        raise ValueError(f"expected one value on the line, got {len(values)}")
    return values[0]


def spell(value: Any) -> str:
    return _speller(value.__class__)(value)


@lru_cache(4096)
def spell_name(name: str) -> str:
    return f"'{name}'" if re.fullmatch(SYMBOL_ID, name) else encode_basestring(name)


def _float(value: float) -> str:
    if not math.isfinite(value):
        return "nan" if math.isnan(value) else f"{value:+}"
    text = float.__repr__(value)
    return text if "e" in text else f"{text}e0"


def _decimal(value: Decimal) -> str:
    if not value.is_finite():
        return _float(float(value))
    mantissa, _, exponent = str(value).partition("E")
    return f"{mantissa}d{exponent or 0}" if exponent or "." not in mantissa else mantissa


def _datetime(value: datetime) -> str:
    if (offset := value.utcoffset()) is None:
        return f'LocalDateTime::"{value.isoformat()}"'
    whole_minutes = not offset % timedelta(minutes=1)
    return (value if whole_minutes else value.astimezone(UTC)).isoformat().replace("+00:00", "Z")


def _struct(value: Mapping[Any, Any]) -> str:
    fields = [f"{spell_name(str(name))}:{spell(each)}" for name, each in value.items()]
    return f"{{{','.join(fields)}}}"


_SPELLERS: dict[Any, Callable[[Any], str]] = {
    type(None): lambda _: "null",
    bool: lambda value: "true" if value else "false",
    int: int.__repr__,
    str: encode_basestring,
    float: _float,
    Decimal: _decimal,
    datetime: _datetime,
    date: date.isoformat,
    time: lambda value: f'{"Offset" if value.tzinfo else "Local"}Time::"{value.isoformat()}"',
    bytes | bytearray: lambda value: f"{{{{{b64encode(value).decode()}}}}}",
    Mapping: _struct,
    list | tuple: lambda value: f"[{','.join(map(spell, value))}]",
}


@lru_cache(64)
def _speller(kind: type) -> Callable[[Any], str]:
    for known, speller in _SPELLERS.items():
        if issubclass(kind, known):
            return speller
    raise ValueError(f"a row file cannot hold a {kind.__name__}")


def _native(value: Any) -> Any:
    """Without the library's wrappers."""
    if isinstance(value, dict):
        return {k: each if type(each) in _PLAIN else _native(each) for k, each in value.items()}
    if isinstance(value, list):
        return [each if type(each) in _PLAIN else _native(each) for each in value]
    if isinstance(value, Timestamp):
        return _moment(value)
    if isinstance(value, str) and type(value) is not str:
        return _annotated(value)
    if type(value) in _PLAIN:
        return value
    if value.ion_type is IonType.BOOL and isinstance(value, int):
        return bool(value)
    return next((kind(value) for kind in _PLAIN if isinstance(value, kind)), None)


def _moment(value: Any) -> date | str:
    """As text if it is finer than Python's microseconds."""
    if value.precision <= TimestampPrecision.DAY:
        return date(value.year, value.month, value.day)
    moment = datetime.combine(value.date(), value.timetz())
    if not _FINER_THAN_PYTHON.search(fraction := f"{value.fractional_seconds or 0:f}"):
        return moment
    whole = moment.isoformat(timespec="seconds")
    return whole[:19] + fraction[1:] + whole[19:].replace("+00:00", "Z")


_BY_ANNOTATION: dict[str, Callable[[str], Any]] = {
    "LocalDateTime": datetime.fromisoformat,
    "OffsetDateTime": datetime.fromisoformat,
    "ZonedDateTime": lambda text: datetime.fromisoformat(text.partition("[")[0]),
    "LocalDate": date.fromisoformat,
    "LocalTime": time.fromisoformat,
    "OffsetTime": time.fromisoformat,
}


def _annotated(value: Any) -> Any:
    text = str.__str__(value)
    parse = _BY_ANNOTATION.get(value.ion_annotations[0].text) if value.ion_annotations else None
    return parse(text) if parse and not _FINER_THAN_PYTHON.search(text) else text
