"""The instants of a cron line, as whole seconds since 1970."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
FIELDS = "minute hour day-of-month month day-of-week"


class Cron:
    def __init__(self, line: str, zone: str, with_seconds: bool) -> None:
        """Raises `ValueError` for a line that is wrong."""
        self.zone = ZoneInfo(zone)
        fields = line.split()
        if line.lstrip().startswith("@"):
            if (meant := NICKNAMES.get(line.strip().lower())) is None:
                raise ValueError(f"expected one of {', '.join(NICKNAMES)}")
            fields = ["0", *meant.split()]
        elif with_seconds and len(fields) != 6:
            raise ValueError(f"with withSeconds, expected 6 fields: second {FIELDS}")
        elif not with_seconds:
            if len(fields) != 5:
                hint = "; for seconds, set withSeconds: true" if len(fields) == 6 else ""
                raise ValueError(f"expected 5 fields: {FIELDS}{hint}")
            fields.insert(0, "0")
        try:
            self._seconds = sorted(CronSim(" ".join(fields), datetime.min).seconds)
        except CronSimError as error:
            field = str(error).removeprefix("Bad ")
            raise ValueError(f"its {field} is wrong, or never comes") from None
        # Given six fields, cronsim would skip or repeat a daily instant when the clocks change.
        self._minutes = " ".join(fields[1:])
        self.identity = " ".join([*fields, zone]).upper()

    def starting(self, first: int) -> Iterator[int]:
        """They always increase. In a repeated hour, cronsim's own may lie in the past."""
        for minute in CronSim(self._minutes, datetime.fromtimestamp(first - 60, self.zone)):
            for second in self._seconds:
                if (instant := int(minute.timestamp()) + second) >= first:
                    yield instant
                    first = instant + 1

    def before(self, end: int) -> int | None:
        """Backwards, cronsim misses instants around a change of the clocks. So it only says
        where to search forwards from."""
        earlier = CronSim(self._minutes, datetime.fromtimestamp(end, self.zone), reverse=True)
        for minute in earlier:
            latest = None
            for instant in self.starting(int(minute.timestamp())):
                if instant >= end:
                    break
                latest = instant
            if latest is not None:
                return latest
        return None

    def preceding(self, end: int) -> Iterator[int]:
        while (instant := self.before(end)) is not None:
            yield (end := instant)

    def text(self, instant: float) -> str:
        moment = datetime.fromtimestamp(int(instant), self.zone)
        return moment.isoformat().replace("+00:00", "Z")

    def instant(self, moment: datetime) -> float:
        """A moment without an offset is in the line's zone."""
        return (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).timestamp()
