"""The date filters. Dates are ISO text, and the time zone is UTC unless one is named."""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from .. import pretence
from .date_patterns import format_date, parse_date
from .errors import ExpressionError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
EXACT_UNITS = {
    "MICROS": MICROSECOND,
    "MILLIS": timedelta(milliseconds=1),
    "SECONDS": timedelta(seconds=1),
    "MINUTES": timedelta(minutes=1),
    "HOURS": timedelta(hours=1),
    "HALF_DAYS": timedelta(hours=12),
}
DAYS = {"DAYS": 1, "WEEKS": 7}
MONTHS = {"MONTHS": 1, "YEARS": 12, "DECADES": 120, "CENTURIES": 1200}


def _zone(name: str | None) -> tzinfo:
    if name in (None, "Z", "UTC"):
        return UTC
    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?", str(name)):
            iso = f"2000-01-01T00:00{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
            return datetime.fromisoformat(iso).tzinfo or UTC
        return ZoneInfo(str(name))
    except (LookupError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'") from None


def _moment(text: str, zone: tzinfo, existing_format: str | None) -> datetime:
    if existing_format and not existing_format.startswith(("iso", "sql")):
        moment = parse_date(text, existing_format)
    elif re.fullmatch(r"-?[0-9]{9,11}|0", text):
        moment = EPOCH + timedelta(seconds=int(text))
    elif re.fullmatch(r"[0-9]{13}", text):
        moment = EPOCH + timedelta(milliseconds=int(text))
    else:
        iso, _, region = text.removesuffix("]").partition("[")
        try:
            moment = datetime.fromisoformat(iso if iso[4:5] == "-" else "")
        except ValueError:
            raise ExpressionError(
                "expected an ISO date, or seconds or 13-digit milliseconds since 1970; "
                "for others, give existingFormat"
            ) from None
        if region and moment.tzinfo:
            moment = moment.astimezone(_zone(region))
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _show(moment: datetime, format: str, zone: tzinfo, locale: str | None) -> str:
    if locale and not re.match(r"en(?![a-z])", locale):
        raise ExpressionError("only English is supported as a locale")
    # By way of UTC, so that a time which the clocks skipped moves on.
    return format_date(moment.astimezone(UTC).astimezone(zone), format)


def now(
    format: str = "iso",
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    return _show(pretence.now(), format, _zone(time_zone), locale)


def date(
    text: str,
    format: str = "iso",
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    zone = _zone(time_zone)
    return _show(_moment(text, zone, existing_format), format, zone, locale)


def date_add(
    text: str,
    amount: int,
    unit: str,
    format: str = "iso",
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    zone, unit = _zone(time_zone), unit.upper()
    moment = _moment(text, zone, existing_format)
    if unit in EXACT_UNITS:
        moment = moment.astimezone(UTC) + amount * EXACT_UNITS[unit]
    elif unit in DAYS:
        moment += timedelta(days=amount * DAYS[unit])
    elif unit in MONTHS:
        year, month = divmod(moment.year * 12 + moment.month - 1 + amount * MONTHS[unit], 12)
        first = moment.replace(year=year, month=month + 1, day=1)
        moment = first.replace(day=min(moment.day, calendar.monthrange(year, month + 1)[1]))
    else:
        raise ExpressionError(f"unit must be one of {', '.join([*EXACT_UNITS, *DAYS, *MONTHS])}")
    return _show(moment, format, zone, locale)


def timestamp(per_second: int) -> Callable[..., int]:
    def count(text: str, time_zone: str | None = None, existing_format: str | None = None) -> int:
        elapsed = _moment(text, _zone(time_zone), existing_format) - EPOCH
        return elapsed // MICROSECOND * per_second // 10**6

    return count
