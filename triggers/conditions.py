"""What an event must meet to start a run. They mean what Kestra's conditions mean."""

import calendar
from abc import abstractmethod
from collections.abc import Mapping
from datetime import UTC, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import AwareDatetime, Field, ValidationError, model_validator

from ..config import pretence
from ..config.errors import Failure
from ..config.expressions import Rendered, is_true, template
from ..config.model import Labels, Loading, Printed, explain, fill_in, refuse, templates_in
from ..config.plugins import AnyCondition
from ..engine.contracts import Condition

Variables = Mapping[str, Any]
Day = Literal["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
Week = Literal["FIRST", "SECOND", "THIRD", "FOURTH", "LAST"]
RunState = Literal[
    "CREATED",
    "QUEUED",
    "RUNNING",
    "PAUSED",
    "RESTARTED",
    "RETRYING",
    "RETRIED",
    "KILLING",
    "SUCCESS",
    "WARNING",
    "FAILED",
    "KILLED",
    "CANCELLED",
    "SKIPPED",
]


class _Rendering(Condition):
    """Any of its keys may be an expression."""

    def holds(self, variables: Variables) -> bool:
        # Where a run is the event, Kestra's `labels` are that run's.
        labels = variables["trigger"].get("executionLabels")
        variables = variables if labels is None else {**variables, "labels": labels}
        return self._rendered(variables).test(variables)

    @abstractmethod
    def test(self, variables: Variables) -> bool: ...

    @cached_property
    def _open_keys(self) -> dict[str, Any]:
        own = self.written.keys() - self.templates - {"description"}
        return {key: self.written[key] for key in own if any(templates_in(self.written[key]))}

    def _rendered(self, variables: Variables) -> Self:
        if not self._open_keys:
            return self
        filled = fill_in(self._open_keys, lambda each: Rendered(template(each).render(variables)))
        try:
            loading = Loading(Path(), expressions="rendered")
            return self.model_validate(self.written | filled, context=loading)
        except ValidationError as error:
            raise Failure(explain(error)) from None


class Expression(_Rendering):
    """Holds unless the expression gives `false`, `0` or nothing."""

    templates = frozenset({"expression"})

    expression: Printed
    """It can use `trigger`."""

    def test(self, variables: Variables) -> bool:
        return is_true(template(self.expression).render(variables))


class Or(Condition):
    """Holds if any of its conditions does."""

    nested = frozenset({"conditions"})

    conditions: list[AnyCondition] = Field(min_length=1)
    """The conditions."""

    def holds(self, variables: Variables) -> bool:
        return any(isinstance(c, Condition) and c.holds(variables) for c in self.conditions)

    @property
    def needs_run(self) -> bool:
        return any(isinstance(each, Condition) and each.needs_run for each in self.conditions)


class Not(Or):
    """Holds if none of its conditions does."""

    def holds(self, variables: Variables) -> bool:
        return not super().holds(variables)


class _OfRun(_Rendering):
    @property
    def needs_run(self) -> bool:
        return True


class ExecutionStatus(_OfRun):
    """Holds by the state of the run that is the event."""

    among: list[RunState] | None = Field(None, alias="in")
    """It is one of these."""
    not_in: list[RunState] = []
    """It is none of these."""

    def test(self, variables: Variables) -> bool:
        state = variables["trigger"]["state"]
        return (not self.among or state in self.among) and state not in self.not_in


class ExecutionNamespace(_OfRun):
    """Holds by the namespace of the run that is the event."""

    namespace: str
    """What to compare it with."""
    comparison: Literal["EQUALS", "PREFIX", "SUFFIX"] | None = None
    """How. The default is `EQUALS`."""
    prefix: bool = False
    """Short for `comparison: PREFIX`."""

    def test(self, variables: Variables) -> bool:
        actual: str = variables["trigger"]["namespace"] or ""
        match self.comparison or ("PREFIX" if self.prefix else "EQUALS"):
            case "PREFIX":
                return actual.startswith(self.namespace)
            case "SUFFIX":
                return actual.endswith(self.namespace)
        return actual == self.namespace


class ExecutionFlow(_OfRun):
    """Holds by the flow of the run that is the event."""

    namespace: str | None = None
    """The flow's namespace, if it has one."""
    flow_id: str
    """The flow's id."""

    def test(self, variables: Variables) -> bool:
        run = variables["trigger"]
        return (run["namespace"], run["flowId"]) == (self.namespace, self.flow_id)


class ExecutionLabels(_OfRun):
    """Holds if the run that is the event has all these labels."""

    labels: Labels
    """The labels."""

    def test(self, variables: Variables) -> bool:
        return bool(self.labels.items() <= variables["trigger"]["executionLabels"].items())


class _OfDate(_Rendering):
    templates = frozenset({"date"})

    date: str | None = None
    """The ISO date or time to test. The default is `trigger.date`, or else the present in UTC."""

    def moment(self, variables: Variables) -> datetime:
        trigger = variables["trigger"]
        text = template(self.date).render(variables) if self.date else trigger.get("date")
        try:
            moment = datetime.fromisoformat(text.partition("[")[0]) if text else pretence.now()
        except ValueError:
            raise Failure(f"the condition {self.name}: its date is not an ISO date") from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class DayWeek(_OfDate):
    """Holds on one day of the week."""

    day_of_week: Day
    """The day."""

    def test(self, variables: Variables) -> bool:
        return self.moment(variables).weekday() == get_args(Day).index(self.day_of_week)


class DayWeekInMonth(DayWeek):
    """Holds on one day of the month, such as its first Monday."""

    day_in_month: Week
    """Which of them."""

    def test(self, variables: Variables) -> bool:
        day = self.moment(variables)
        if self.day_in_month == "LAST":
            in_week = day.day + 7 > calendar.monthrange(day.year, day.month)[1]
        else:
            in_week = (day.day - 1) // 7 == get_args(Week).index(self.day_in_month)
        return in_week and super().test(variables)


class Weekend(_OfDate):
    """Holds on Saturdays and Sundays."""

    def test(self, variables: Variables) -> bool:
        return self.moment(variables).weekday() >= calendar.SATURDAY


class DateTimeBetween(_OfDate):
    """Holds from one moment to another, both included."""

    after: AwareDatetime | None = None
    """The first, with its offset."""
    before: AwareDatetime | None = None
    """The last, with its offset."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_limit(self.after, self.before)
        return self

    def test(self, variables: Variables) -> bool:
        moment = self.moment(variables)
        return (self.after or moment) <= moment <= (self.before or moment)


class TimeBetween(_OfDate):
    """Holds between two times of day, neither included. They may span midnight."""

    after: time | None = None
    """As in `08:00:00+01:00`. Without an offset, it is in the zone of the date."""
    before: time | None = None
    """Likewise."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_limit(self.after, self.before)
        return self

    def test(self, variables: Variables) -> bool:
        moment = self.moment(variables)
        zone = next(each for each in (self.after, self.before) if each).tzinfo or moment.tzinfo
        moment = moment.astimezone(zone)
        after, before = (
            each and datetime.combine(moment, each, each.tzinfo or zone)
            for each in (self.after, self.before)
        )
        if after and before and before < after:
            return not before <= moment <= after
        return (not after or after < moment) and (not before or moment < before)


def _require_limit(after: object, before: object) -> None:
    if after is None and before is None:
        refuse("give 'after', 'before' or both", "type")
