"""What came of a trial. Values are exact: a fraction is a `Decimal`."""

from dataclasses import dataclass, field
from typing import Any, Literal

NOT_STARTED = "NOT_STARTED"
"""In place of a run's state, where the trigger's conditions did not hold."""


@dataclass
class SinkRows:
    kind: Literal["table", "columns", "cells", "objects"]
    """Only `objects` can lack a field, and a `table` has no order. `cells` are text or null."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    count: int = 0
    """With those that were not kept."""
    text: str | None = None
    """What a CSV or JSON sink has written."""

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(name for row in self.rows for name in row)]


@dataclass
class DeadLetter:
    stage: str
    field: str | None
    reason: str
    place: str
    raw: str
    record: int | None
    """Which of the given records or messages it is, from 1."""
    sinks: list[str]


@dataclass
class Refusal:
    """A webhook's answer to a request that it did not store."""

    record: int
    status: int
    reason: str


@dataclass
class TaskResult:
    name: str
    """Its id, after `<flow>/` in a subflow."""
    values: list[str]
    """Of the loops around it."""
    state: str
    attempts: int
    outputs: dict[str, Any]
    error: str | None


@dataclass
class Line:
    task: str
    level: str
    message: str


@dataclass
class Outcome:
    sinks: dict[str, SinkRows] = field(default_factory=dict)
    """By `<sink>`, or `<sink>/<table>` for child and chosen tables; after `<task>/` in a run."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    error: str | None = None
    """Why the pipeline stopped or the run failed."""
    unfinished: str | None = None
    """Why the trial could not go on: a stand-in was missing, or it met a limit."""
    state: str | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    tasks: list[TaskResult] = field(default_factory=list)
    calls: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For each task or source that was stood in for, its rendered keys in each call."""
    logs: list[Line] = field(default_factory=list)
    kv: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    """The run's files, by URI."""
    notes: list[str] = field(default_factory=list)

    def rows(self, sink: str) -> list[dict[str, Any]]:
        return self.sinks[sink].rows
