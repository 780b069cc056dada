"""What the triggers that follow a cron line share."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from ...config.errors import HeadraceError
from ...config.model import TimeZone, refuse
from ...engine.contracts import Context, Trigger
from ...engine.messages import Position
from ...state import schedules
from .cron import Cron

CatchUp = Literal["none", "last", "all"]
FARTHEST_NEIGHBOUR = 11_000
"""How many instants are searched for one that meets the conditions: a week of minutes."""


def now() -> float:
    """The clock of every schedule."""
    return time.time()


class Timed(Trigger):
    cron: str
    """Minute, hour, day of the month, month and day of the week; or `@hourly`, `@daily`,
    `@weekly`, `@monthly` or `@yearly`."""
    with_seconds: bool = False
    """`cron` has a sixth field, the second, in front."""
    timezone: TimeZone = "UTC"
    """The zone of `cron`, of `start` and of `trigger.date`."""
    start: datetime | None = None
    """No instant before this date or time counts."""

    @field_validator("start")
    @classmethod
    def _check_start(cls, start: datetime | None) -> datetime | None:
        if start and not 1971 <= start.year < 9000:
            raise ValueError("expected a date after 1970, such as 2027-01-31")
        return start

    @model_validator(mode="after")
    def _check_cron(self) -> Self:
        try:
            if self.next_from(now()) is None:
                raise ValueError("no such day ever comes")
        except ValueError as error:
            refuse(f"cron '{self.cron[:100]}': {error}", "cron")
        return self

    @cached_property
    def line(self) -> Cron:
        return Cron(self.cron, self.timezone, self.with_seconds)

    @cached_property
    def earliest(self) -> int:
        return math.ceil(self.line.instant(self.start)) if self.start else 0

    @property
    def catches_up(self) -> CatchUp:
        return "last"

    @property
    def stream(self) -> str:
        return f"schedule:{self.name}"

    @property
    def caveat(self) -> str | None:
        if (instant := self.next_from(now())) is None:
            return None
        provided = ", if its conditions hold" if self.conditions else ""
        return f"'{self.name}' is next due at {self.line.text(instant)}{provided}"

    async def rewind(
        self, context: Context, streams: Collection[str], to: str
    ) -> dict[str, Position]:
        """To the present either way: past instants are for a backfill."""
        return {self.stream: Position(int(now()) + 1)} if to in ("earliest", "latest") else {}

    async def before_reset(self, context: Context, starts: Mapping[str, Position]) -> None:
        if at := starts.get(self.stream):
            schedule = schedules.Schedule(context.flow.name, self.name)
            await context.store.write(
                lambda database: schedules.turn_back(database, schedule, self.stream, at.offset)
            )

    def instants(self, first: float) -> Iterator[int]:
        return self.line.starting(max(math.ceil(first), self.earliest))

    def next_from(self, first: float) -> int | None:
        return next(self.instants(first), None)

    def event(self, instant: int, variables: Mapping[str, Any]) -> dict[str, Any]:
        """What a run sees as `trigger`. Its neighbours are those that meet the conditions."""
        found = {
            "date": instant,
            "next": self.nearest(self.line.starting(instant + 1), variables),
            "previous": self.nearest(self.line.preceding(instant), variables),
        }
        return {key: None if at is None else self.line.text(at) for key, at in found.items()}

    def nearest(self, instants: Iterator[int], variables: Mapping[str, Any]) -> int | None:
        """The first that meets the conditions, or failing that the first."""
        first = None
        for instant in islice(instants, FARTHEST_NEIGHBOUR):
            if self.admits(instant, variables):
                return instant
            first = first or instant
        return first

    def admits(self, instant: int, variables: Mapping[str, Any]) -> bool:
        """False if its date alone rules an instant out. The start of a run has the last word."""
        variables = {**variables, "trigger": {"date": self.line.text(instant)}}
        try:
            return self.conditions_hold(variables)
        except (HeadraceError, ValueError):
            return True
