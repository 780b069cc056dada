"""Waiting for several runs. What has been met is the mark of the stream's position."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, time
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ...config.expressions import is_true, template
from ...config.model import Duration, Labels, Model, Printed, refuse

DAY = 86400
Announced = Literal["SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "PAUSED"]
Variables = Mapping[str, Any]
WINDOW_KEYS = {
    "DURATION_WINDOW": {"window", "window_advance"},
    "SLIDING_WINDOW": {"window"},
    "DAILY_TIME_DEADLINE": {"deadline"},
    "DAILY_TIME_WINDOW": {"start_time", "end_time"},
}


class UpstreamFlow(Model):
    """An entry under `preconditions.flows` is met by a run that matches all its keys."""

    namespace: str | None = None
    """The namespace of its flow."""
    flow_id: str | None = None
    """The id of its flow."""
    states: list[Announced] = []
    """Its state is one of these."""
    labels: Labels = {}
    """It has these labels."""

    def is_met(self, variables: Variables) -> bool:
        run = variables["trigger"]
        return (
            self.namespace in (None, run["namespace"])
            and self.flow_id in (None, run["flowId"])
            and (not self.states or run["state"] in self.states)
            and self.labels.items() <= run["executionLabels"].items()
        )


class Filter(Model):
    """An entry under `filters` tests one thing about a run."""

    templates = frozenset({"value"})

    field: Literal["FLOW_ID", "NAMESPACE", "STATE", "EXPRESSION"]
    """What is tested. For `EXPRESSION`, it is `value`, rendered."""
    type: Literal[
        "EQUAL_TO",
        "NOT_EQUAL_TO",
        "IN",
        "NOT_IN",
        "IS_TRUE",
        "IS_FALSE",
        "IS_NULL",
        "IS_NOT_NULL",
        "STARTS_WITH",
        "ENDS_WITH",
        "REGEX",
        "CONTAINS",
    ]
    """The test."""
    value: Printed = ""
    """What to compare it with."""
    values: list[str] = []
    """For `IN` and `NOT_IN`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed, unary = self.type in ("IN", "NOT_IN"), self.type.startswith("IS_")
        if listed and not self.values:
            refuse(f"{self.type} needs 'values'", "type")
        if not self.value and (self.field == "EXPRESSION" or not (listed or unary)):
            refuse("'value' is required", "type")
        try:
            re.compile(self.value if self.type == "REGEX" else "")
        except re.error as error:
            refuse(f"this is no regular expression: {error}", "value")
        return self

    def holds(self, variables: Variables) -> bool:
        if self.field == "EXPRESSION":
            actual = template(self.value).render(variables)
        else:
            key = {"FLOW_ID": "flowId", "NAMESPACE": "namespace", "STATE": "state"}[self.field]
            actual = variables["trigger"][key] or ""
        if self.type == "REGEX":
            return re.fullmatch(self.value, actual) is not None
        return {
            "EQUAL_TO": actual == self.value,
            "NOT_EQUAL_TO": actual != self.value,
            "IN": actual in self.values,
            "NOT_IN": actual not in self.values,
            "IS_TRUE": is_true(actual),
            "IS_FALSE": not is_true(actual),
            "IS_NULL": not actual,
            "IS_NOT_NULL": bool(actual),
            "STARTS_WITH": actual.startswith(self.value),
            "ENDS_WITH": actual.endswith(self.value),
            "CONTAINS": self.value in actual,
        }[self.type]


class Where(Model):
    """An entry under `preconditions.where` is met by a run that passes its filters."""

    nested = frozenset({"filters"})

    id: str = ""
    """A name for people."""
    operand: Literal["AND", "OR"] = "AND"
    """Whether it must pass all of them, or one."""
    filters: list[Filter] = Field(min_length=1)
    """The tests."""

    def is_met(self, variables: Variables) -> bool:
        combine = all if self.operand == "AND" else any
        return combine(each.holds(variables) for each in self.filters)


class TimeWindow(Model):
    """`timeWindow:` says how long a run counts. Days and times are in UTC, or have an offset."""

    type: Literal[
        "DURATION_WINDOW", "SLIDING_WINDOW", "DAILY_TIME_DEADLINE", "DAILY_TIME_WINDOW"
    ] = "DURATION_WINDOW"
    """The kind of window."""
    window: Duration = Field(DAY, gt=0)
    """Its length, for `DURATION_WINDOW` (from midnight) and `SLIDING_WINDOW` (up to now)."""
    window_advance: Duration = 0
    """How long after midnight a `DURATION_WINDOW` starts."""
    deadline: time | None = None
    """A `DAILY_TIME_DEADLINE` is from midnight to this."""
    start_time: time | None = None
    """The start of a `DAILY_TIME_WINDOW`."""
    end_time: time | None = None
    """Its end, on the same day."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        own, fields = WINDOW_KEYS[self.type], type(self).model_fields
        for name in sorted(self.model_fields_set - own - {"type"}):
            refuse(f"a {self.type} has no '{fields[name].alias}'", str(fields[name].alias))
        for name in sorted(each for each in own if getattr(self, each) is None):
            refuse(f"a {self.type} needs '{fields[name].alias}'", "type")
        start, end = self.start_time, self.end_time
        if start and end and _on(0, start, start) >= _on(0, end, start):
            refuse("the window must end after it starts, on the same day", "endTime")
        return self

    def closes(self, at: float, open_until: float | None) -> float | None:
        """Until when a run that ended at this time counts. None if it is outside the window."""
        if self.type == "SLIDING_WINDOW":
            return at + self.window
        if last := self.deadline or self.end_time:
            first = self.start_time or time(tzinfo=last.tzinfo)
            end = _on(at, last, first)
            return end if _on(at, first, first) <= at < end else None
        return open_until or at - (at - self.window_advance) % min(self.window, DAY) + self.window


def _on(at: float, of_day: time, zone_of: time) -> float:
    day = datetime.fromtimestamp(at, zone_of.tzinfo or UTC)
    return datetime.combine(day, of_day, of_day.tzinfo or UTC).timestamp()


class Preconditions(Model):
    """`preconditions:` of a `flow` trigger. One run may meet several."""

    nested = frozenset({"where"})

    id: str = ""
    """A name for people."""
    flows: list[UpstreamFlow] = []
    """Each must be met."""
    where: list[Where] = []
    """Each must be met."""
    time_window: TimeWindow = TimeWindow()
    """They must be met within one window: by default, one day in UTC."""
    reset_on_success: bool = True
    """After a run has started, all must be met anew. Otherwise any one starts another."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.flows or self.where):
            refuse("give 'flows' or 'where'")
        return self

    @cached_property
    def by_digest(self) -> dict[str, UpstreamFlow | Where]:
        """So that an edit keeps what has been met of the others."""
        entries: list[UpstreamFlow | Where] = [*self.flows, *self.where]
        return {blake2b(repr(e).encode(), digest_size=6).hexdigest(): e for e in entries}


class Progress:
    def __init__(self, preconditions: Preconditions, mark: str) -> None:
        self._rules = preconditions
        self._met: dict[str, tuple[float, str]] = json.loads(mark or "{}")
        """Until when each counts, and the run that met it."""

    @property
    def mark(self) -> str:
        return json.dumps(self._met) if self._met else ""

    def add(self, variables: Variables, at: float) -> list[str]:
        """The runs that have met the preconditions, if this one completes them."""
        rules, wanted = self._rules, self._rules.by_digest
        if not (new := [key for key, each in wanted.items() if each.is_met(variables)]):
            return []
        met = {key: each for key, each in self._met.items() if key in wanted and at < each[0]}
        open_until = max((until for until, _ in met.values()), default=None)
        if (until := rules.time_window.closes(at, open_until)) is None:
            return []
        met |= dict.fromkeys(new, (until, variables["trigger"]["executionId"]))
        complete = len(met) == len(wanted)
        self._met = {} if complete and rules.reset_on_success else met
        return [id for _, id in met.values()] if complete else []
