"""From the parameters of a search, ours or Kestra's, to a filter on runs."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, model_validator

from ...config.errors import Invalid, suggest
from ...config.model import seconds
from ...state import tags
from ...state.records import State
from ...state.runs import BY_PARENT
from ...state.search import RUN_STATES, Mark, RunFilter, Source
from ..api.operation import Ask, Limit
from ..api.site import Site
from .kestra import CREATED, FlowId
from .views import Short

Label = Annotated[str, Field(pattern=r"^[^:]+:", max_length=10_000)]
Labels = Annotated[list[Label], Field(max_length=100)]
Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,12}\.[0-9]{1,20}_[0-9]{1,18}$")]
TaskCursor = Annotated[str, Field(pattern=r"^[0-9]{1,12}\.[0-9]{1,20}_", max_length=1000)]

FILTER_KEY = re.compile(r"filters\[(\w+)\]\[(\w+)\](?:\[(.+)\])?")
NEVER_OURS = {"KILLING", "RETRIED", "BREAKPOINT", "SUBMITTED", "RESUBMITTED"}
COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "EQUALS": str.__eq__,
    "IN": str.__eq__,
    "CONTAINS": str.__contains__,
    "STARTS_WITH": str.startswith,
    "ENDS_WITH": str.endswith,
    "PREFIX": lambda name, start: f"{name}.".startswith(f"{start}."),
}
NEGATIONS = {"NOT_EQUALS": "EQUALS", "NOT_IN": "IN"}
FROM, TO = "GREATER_THAN_OR_EQUAL_TO", "LESS_THAN_OR_EQUAL_TO"
OPERATORS: dict[str, Collection[str]] = {
    **dict.fromkeys(("namespace", "flowId"), (*COMPARISONS, *NEGATIONS)),
    "state": ("EQUALS", "IN", *NEGATIONS),
    **dict.fromkeys(("startDate", "endDate"), (FROM, TO, "GREATER_THAN", "LESS_THAN")),
    **dict.fromkeys(("q", "labels", "timeRange", "triggerExecutionId", "childFilter"), ("EQUALS",)),
}


def label_pairs(labels: Iterable[str]) -> list[tuple[str, str]]:
    return [(key, value) for key, _, value in (each.partition(":") for each in labels)]


def cursor_of(mark: Mark | None) -> str | None:
    return mark and f"{mark[0]!r}_{mark[1]}"


def mark_of(cursor: str | None, tie: Callable[[str], object]) -> Mark | None:
    if cursor is None:
        return None
    created, _, rest = cursor.partition("_")
    return float(created), tie(rest)


class ListRuns(Ask):
    flow: Short | None = None
    state: Annotated[list[State], Field(max_length=20)] = []
    """Any of these."""
    label: Labels = []
    """All of these, each as `key:value`."""
    trigger: Short | None = None
    """A trigger's id; `:person` for runs started by hand, or `:parent` for subflows."""
    parent: Short | None = None
    """The run that started it, as a subflow or by a `flow` trigger."""
    since: AwareDatetime | None = None
    """Created then or later."""
    until: AwareDatetime | None = None
    cursor: Cursor | None = None
    limit: Limit = 50

    def wanted(self) -> RunFilter:
        parents = [tags.of_parent(self.parent)] if self.parent else []
        return RunFilter(
            self.flow,
            lambda source: self.trigger in (None, source.origin),
            self.state or RUN_STATES,
            [*parents, *(tags.of_label(*pair) for pair in label_pairs(self.label))],
            self.since.timestamp() if self.since else -math.inf,
            self.until.timestamp() if self.until else math.inf,
        )


class SearchExecutions(Ask):
    page: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    size: Limit = 10
    sort: Literal["state.startDate:desc", "state.startDate:asc"] = "state.startDate:desc"
    q: Short | None = None
    """Part of the flow's name."""
    namespace: Short | None = None
    """It, or one inside it. With `flowId`, it alone."""
    flow_id: Short | None = None
    state: Annotated[list[Short], Field(max_length=20)] = []
    labels: Labels = []
    """Each as `key:value`."""
    start_date: AwareDatetime | None = None
    """Created then or later."""
    end_date: AwareDatetime | None = None
    """Created then or earlier."""
    time_range: Short | None = None
    """Created within this long, such as `PT1H`."""
    trigger_execution_id: Short | None = None
    child_filter: Literal["CHILD", "MAIN"] | None = None
    """Only subflows, or none."""
    filters: Annotated[list[Short], Field(max_length=100)] = []
    """Each as `[field][OPERATOR]=value`. Kestra's `filters[state][IN]=FAILED,KILLED` and
    `filters[labels][EQUALS][team]=data` are read as these. The fields are those above."""

    @model_validator(mode="before")
    @classmethod
    def _gather_filters(cls, given: dict[str, Any]) -> dict[str, Any]:
        keys = [key for key in given if key.startswith("filters[")]
        gathered = [
            f"{key.removeprefix('filters')}={value}"
            for key in keys
            for value in (given[key] if isinstance(given[key], list) else [given[key]])
        ]
        rest = {key: value for key, value in given.items() if key not in keys}
        return rest | {"filters": [*given.get("filters", ()), *gathered]}

    def wanted(self, site: Site) -> RunFilter:
        narrowing = _Narrowing(site)
        for (name, operator), values in self._conditions().items():
            if name not in OPERATORS:
                raise Invalid(f"filters: there is no field '{name}'; {suggest(name, OPERATORS)}")
            if operator not in OPERATORS[name]:
                raise Invalid(f"filters: {name} takes {', '.join(OPERATORS[name])}")
            try:
                narrowing.add(name, operator, values)
            except (ValueError, OverflowError) as error:
                raise Invalid(f"{name}: {error}") from None
        return narrowing.result()

    def _conditions(self) -> dict[tuple[str, str], list[str]]:
        found: dict[tuple[str, str], list[str]] = {}
        for name, operator, value in (*self._older_conditions(), *map(_condition, self.filters)):
            values = value.split(",") if operator in ("IN", "NOT_IN") else [value]
            found.setdefault((name, operator), []).extend(values)
        return found

    def _older_conditions(self) -> Iterator[tuple[str, str, str]]:
        for name, operator, value in (
            ("q", "EQUALS", self.q),
            ("namespace", "EQUALS" if self.flow_id else "PREFIX", self.namespace),
            ("flowId", "EQUALS", self.flow_id),
            *(("state", "IN", each) for each in self.state),
            *(("labels", "EQUALS", each) for each in self.labels),
            ("startDate", FROM, self.start_date),
            ("endDate", TO, self.end_date),
            ("timeRange", "EQUALS", self.time_range),
            ("triggerExecutionId", "EQUALS", self.trigger_execution_id),
            ("childFilter", "EQUALS", self.child_filter),
        ):
            if value:
                yield name, operator, str(value)


def _condition(text: str) -> tuple[str, str, str]:
    key, equals, value = text.partition("]=")
    if not (equals and (found := FILTER_KEY.fullmatch(f"filters{key}]"))):
        raise Invalid("filters: expected filters[field][OPERATOR]=value")
    name, operator, label = found.groups()
    return name, operator, f"{label}:{value}" if label else value


@dataclass
class _Narrowing:
    site: Site
    tests: list[Callable[[Source], bool]] = field(default_factory=list)
    states: frozenset[State] = RUN_STATES
    marks: list[int] = field(default_factory=list)
    since: float = -math.inf
    until: float = math.inf

    def result(self) -> RunFilter:
        def takes(source: Source) -> bool:
            return all(test(source) for test in self.tests)

        return RunFilter(None, takes, self.states, self.marks, self.since, self.until)

    def add(self, name: str, operator: str, values: list[str]) -> None:
        negated = operator in NEGATIONS
        match name:
            case "namespace" | "flowId":
                compare = COMPARISONS[NEGATIONS.get(operator, operator)]

                def test(source: Source) -> bool:
                    flow = FlowId.of(self.site, source.flow)
                    own = flow.id if name == "flowId" else flow.namespace or ""
                    return any(compare(own, each) for each in values) != negated

                self.tests.append(test)
            case "q":
                self.tests.append(lambda s: all(v.lower() in s.flow.lower() for v in values))
            case "childFilter":
                if not {"CHILD", "MAIN"}.issuperset(values):
                    raise ValueError("expected CHILD or MAIN")
                self.tests.append(
                    lambda s: ("CHILD" if s.origin == BY_PARENT else "MAIN") in values
                )
            case "state":
                named = {_state(each) for each in values if each not in NEVER_OURS}
                self.states = self.states - named if negated else self.states & named
            case "labels":
                self.marks += (tags.of_label(*pair) for pair in label_pairs(values))
            case "triggerExecutionId":
                self.marks += map(tags.of_parent, values)
            case "timeRange":
                self.since = max(self.since, time.time() - min(map(seconds, values)))
            case _:
                self._bound(operator, [*map(_instant, values)])

    def _bound(self, operator: str, instants: list[float]) -> None:
        """Times are shown in microseconds, and stored more finely."""
        margin = 5e-7 if operator in (FROM, TO) else -5e-7
        if operator.startswith("GREATER"):
            self.since = max(self.since, max(instants) - margin)
        else:
            self.until = min(self.until, min(instants) + margin)


def _state(name: str) -> State:
    if name not in (CREATED, *State):
        raise ValueError(f"there is no state {name}; {suggest(name, State.__members__)}")
    return State.QUEUED if name == CREATED else State(name)


def _instant(text: str) -> float:
    if (found := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError("expected a time with its zone, such as 2027-01-31T10:00:00Z")
    return found.timestamp()
