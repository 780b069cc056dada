"""Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, in US English."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from .errors import ExpressionError

NAMED = {
    "iso": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "iso_milli": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "iso_sec": "yyyy-MM-dd'T'HH:mm:ssXXX",
    "sql": "yyyy-MM-dd HH:mm:ss.SSSSSS",
    "sql_milli": "yyyy-MM-dd HH:mm:ss.SSS",
    "sql_sec": "yyyy-MM-dd HH:mm:ss",
    "sql_seq": "yyyy-MM-dd HH:mm:ss",
    "iso_date": "yyyy-MM-ddXXX",
    "iso_local_date": "yyyy-MM-dd",
}
WITH_SHORTEST_FRACTION = {
    "iso_date_time": "yyyy-MM-dd'T'{}XXX",
    "iso_local_date_time": "yyyy-MM-dd'T'{}",
    "iso_time": "{}XXX",
    "iso_offset_time": "{}XXX",
    "iso_local_time": "{}",
}
TOKEN = re.compile(r"([A-Za-z])\1*|'((?:[^']|'')*)'|[^A-Za-z']+|'")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _weekday(moment: datetime) -> int:
    return moment.isoweekday() % 7 + 1


def _saturday(moment: datetime) -> datetime:
    """A week runs from Sunday, and belongs to the year in which it ends."""
    return moment + timedelta(days=7 - _weekday(moment))


NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda moment: moment.year,
    "u": lambda moment: moment.year,
    "Y": lambda moment: _saturday(moment).year,
    "Q": lambda moment: (moment.month + 2) // 3,
    "M": lambda moment: moment.month,
    "L": lambda moment: moment.month,
    "w": lambda moment: (_saturday(moment).timetuple().tm_yday + 6) // 7,
    "D": lambda moment: moment.timetuple().tm_yday,
    "d": lambda moment: moment.day,
    "e": _weekday,
    "H": lambda moment: moment.hour,
    "k": lambda moment: moment.hour or 24,
    "K": lambda moment: moment.hour % 12,
    "h": lambda moment: moment.hour % 12 or 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
    "n": lambda moment: moment.microsecond * 1000,
}
DIRECTIVES = {
    run: directive
    for directive, runs in {
        "%Y": "y yyyy uuuu",
        "%y": "yy uu",
        "%j": "D DDD",
        "%m": "M MM",
        "%b": "MMM",
        "%B": "MMMM",
        "%d": "d dd",
        "%a": "E EEE",
        "%A": "EEEE",
        "%H": "H HH",
        "%I": "h hh",
        "%p": "a",
        "%M": "m mm",
        "%S": "s ss",
        "%f": "S SS SSS SSSS SSSSS SSSSSS",
        "%z": "X XX XXX x xx xxx Z",
    }.items()
    for run in runs.split()
}
"""For reading, with `strptime`."""


@lru_cache(maxsize=256)
def _tokens(pattern: str) -> list[tuple[bool, str]]:
    """Runs of one letter (true) and literal text (false)."""
    if pattern in ("full", "long", "medium", "short"):
        raise ExpressionError(f"the style {pattern} is not supported; give a pattern")
    tokens = []
    for token in TOKEN.finditer(NAMED.get(pattern, pattern)):
        if token[0] == "'":
            raise ExpressionError("a quote in the date pattern is not closed")
        text = token[0] if token[2] is None else token[2].replace("''", "'") or "'"
        tokens.append((bool(token[1]), text))
    return tokens


def _time(digits: int) -> str:
    return f"HH:mm:ss.{'S' * digits}".rstrip(".")


def format_date(moment: datetime, pattern: str) -> str:
    if pattern == "iso_instant":
        digits = 6 if moment.microsecond % 1000 else 3 if moment.microsecond else 0
        return format_date(moment.astimezone(UTC), f"yyyy-MM-dd'T'{_time(digits)}X")
    if pattern in WITH_SHORTEST_FRACTION:
        digits = len(f"{moment.microsecond:06}".rstrip("0"))
        pattern = WITH_SHORTEST_FRACTION[pattern].format(_time(digits))
    return "".join([_field(moment, text) if field else text for field, text in _tokens(pattern)])


def _field(moment: datetime, run: str) -> str:
    letter, count = run[0], len(run)
    if letter == "E" or (letter in "MLe" and count > 2):
        name = MONTHS[moment.month - 1] if letter in "ML" else WEEKDAYS[moment.weekday()]
        return name if count == 4 else name[: 3 if count < 4 else 1]
    if run == "QQQ":
        return f"Q{NUMBERS['Q'](moment)}"
    if letter in NUMBERS:
        number = NUMBERS[letter](moment)
        return str(number % 100 if run in ("yy", "uu", "YY") else number).zfill(count)
    if letter == "S":
        return f"{moment.microsecond:06}".ljust(count, "0")[:count]
    if run == "a":
        return "AM" if moment.hour < 12 else "PM"
    if letter in "XxZ" and count <= 3:
        return _offset(moment, run)
    if run == "VV":
        return str(moment.tzinfo)
    if letter == "z" and count <= 3:
        return str(moment.tzname())
    raise ExpressionError(f"{run} is not supported in a date pattern; put text in single quotes")


def _offset(moment: datetime, run: str) -> str:
    offset = moment.strftime("%z")
    hours, minutes = offset[:3], offset[3:5]
    if run[0] == "X" and not moment.utcoffset():
        return "Z"
    if run in ("X", "x") and minutes == "00":
        return hours
    return f"{hours}:{minutes}" if run in ("XXX", "xxx") else hours + minutes


def parse_date(text: str, pattern: str) -> datetime:
    tokens = _tokens(pattern)
    if unknown := [run for field, run in tokens if field and run not in DIRECTIVES]:
        raise ExpressionError(f"{unknown[0]} is not supported in existingFormat")
    directives = "".join(
        DIRECTIVES[run] if field else run.replace("%", "%%") for field, run in tokens
    )
    try:
        moment = datetime.strptime(text, directives)
    except (ValueError, re.error):
        raise ExpressionError("the date does not match existingFormat") from None
    if (True, "yy") in tokens or (True, "uu") in tokens:
        return moment.replace(year=2000 + moment.year % 100)
    return moment
