"""The spans of a run and of its tasks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...state.records import PASSED, Run, State, TaskRun
from .. import tracing
from . import HEADER, Span, SpanId, Step


def sender_of(event: Mapping[str, Any]) -> str | None:
    """The `traceparent` among the headers of a webhook's request, or of a Kafka record."""
    headers = event.get("headers") if tracing.exporter else None
    pairs = []
    if isinstance(headers, dict):
        pairs = [
            (name, each[0]) for name, each in headers.items() if isinstance(each, list) and each
        ]
    elif isinstance(headers, list):
        pairs = [pair for each in headers if isinstance(each, dict) for pair in each.items()]
    given = (value for name, value in pairs if str(name).lower() == HEADER)
    sender = SpanId.parse(str(next(given, "")))
    return str(sender) if sender else None


def _id(run: Run, key: str | None = None) -> SpanId:
    """A restart has spans of its own, in the same trace."""
    return tracing.begin(SpanId.parse(run.traceparent), run.id, run.restarts, key)


@contextmanager
def within(run: Run, record: TaskRun) -> Iterator[None]:
    if not tracing.exporter:
        yield
        return
    before = tracing.current.set(_id(run, record.key))
    try:
        yield
    finally:
        tracing.current.reset(before)


def _error(state: State, reason: str | None) -> str | None:
    return None if state in PASSED else reason or state.value


def run_ended(run: Run) -> None:
    if tracing.exporter and run.ended:
        restarted = [at for state, at in run.history if state is State.RESTARTED]
        start = restarted[-1] if restarted else run.created
        about: dict[str, str | int] = {
            "flow": run.flow,
            "run": run.id,
            "revision": run.revision,
            "state": run.state.value,
            "trigger": run.trigger_id or "",
        }
        step = Step(f"run {run.flow}", start, run.ended, about, _error(run.state, run.error))
        events = [Step(state.value, at, at) for state, at in run.history if at >= start]
        tracing.exporter.send(Span(_id(run), SpanId.parse(run.traceparent), step, events=events))


def task_ended(run: Run, record: TaskRun) -> None:
    if tracing.exporter and record.ended:
        attempts = [each for each in record.attempts if each.restarts == run.restarts]
        about: dict[str, str | int] = {
            "flow": run.flow,
            "run": run.id,
            "task": record.key,
            "state": record.state.value,
            "attempts": len(attempts),
        }
        start = attempts[0].started if attempts else record.ended
        step = Step(
            f"task {record.task}", start, record.ended, about, _error(record.state, record.error)
        )
        failures = [
            Step("attempt failed", each.started, each.ended, {"error": each.error})
            for each in attempts
            if each.error and each.ended
        ]
        span = Span(_id(run, record.key), _id(run, record.parent), step, events=failures)
        tracing.exporter.send(span)
