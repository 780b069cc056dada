"""One run, from wherever it has got to until its end.

There is one way to go on, after a crash, a stop or a restart alike: walk the flow from its top, and
pass over each task that the store says has ended.
"""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...config.errors import Failure
from ...config.expressions import MissingValue, from_json, template, to_json
from ...config.inputs import convert
from ...config.model import fill_in
from ...config.plugins import Plugin
from ...config.secrets import presentable
from ...state import runs
from ...state.notices import Notice
from ...state.queue import KILL
from ...state.records import PASSED, LogLine, Run, State, TaskRun, worst
from .. import metrics
from ..threads import in_thread
from .attempts import INTERRUPTED, perform, reason
from .contracts import Level, Task
from .graph import Graph
from .job import Job, Place
from .variables import iso

if TYPE_CHECKING:
    from .executor import Executor

MAX_DEPTH = 100
"""Of runs that start runs."""
MAX_LINE_CHARACTERS = 64 << 10
ERROR_LINES = 100


class Walk:
    graph: Graph

    def __init__(self, executor: "Executor", run: Run) -> None:
        self.executor, self.run, self._journal = executor, run, executor.journal
        self.variables: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        self._earlier: dict[str, TaskRun] = {}
        """What the store has, until the walk comes to it."""
        self._errors: deque[LogLine] = deque(maxlen=ERROR_LINES)
        self._change = self._pauses = 0
        self._signals: dict[str, Any] = {}
        self._signalled = asyncio.Event()
        self._work: asyncio.Task[State] | None = None
        self._verdict: State | None = None
        """Set when the run is ended from outside."""
        self._exiting: dict[str, State] = {}
        self.abandoned = False
        """Set before the walk is cancelled, so that it is stored as a crash would leave it."""

    # From outside

    def end_as(self, state: State, error: str | None = None) -> None:
        """Stop what is going on. No `errors` or `finally` runs."""
        if not self.ending:
            self._verdict, self.run.error = state, error or self.run.error
            if self._work:
                self._work.cancel()

    @property
    def ending(self) -> bool:
        return self._verdict is not None or self.run.ended is not None

    def deliver(self, address: str, payload: Any) -> None:
        if address == KILL:
            self.end_as(State.KILLED)
        self._signals[address] = payload
        self._signalled.set()
        self._signalled.clear()

    async def signal(self, address: str, seconds: float | None) -> Any:
        """What a person has sent. One that came while the service was down is in time."""
        async with asyncio.timeout(seconds):
            while address not in self._signals:
                await self._signalled.wait()
        return self._signals[address]

    # The run

    async def go(self) -> None:
        run = self.run
        try:
            await self._load()
            state = self._verdict or await self._begin()
        except Exception as error:
            state = State.FAILED
            self.fail(None, reason(error))
        for record in self._earlier.values():
            if record.ended is None:
                if record.attempts and record.attempts[-1].ended is None:
                    record.attempts[-1].error = INTERRUPTED
                self._close(record, self._verdict or State.FAILED)
        run.ended = time.time()
        if state in PASSED:
            run.error = None
        self._enter(state)
        metrics.RUNS.labels(run.flow, state.value).inc()
        metrics.RUN_SECONDS.labels(run.flow).observe(run.ended - run.created)
        await self._journal.durable()

    async def _load(self) -> None:
        run, store = self.run, self.executor.store
        if run.history:
            self._change = await store.read(lambda db: runs.last_change(db, run))
            self._errors += await store.read(lambda db: runs.logs(db, run, levels=["ERROR"]))
            for record in await store.read(lambda db: runs.task_runs(db, run, reveal=True)):
                self._earlier[record.key] = record
                self.publish(record)
        self.graph = await self.executor.graph_of(run.flow, run.revision)

    async def _begin(self) -> State:
        run, flow = self.run, self.graph.flow
        if run.state is State.QUEUED and run.restarts:
            run.history.append((State.RESTARTED, time.time()))
        if run.state is not State.PAUSED:
            self._enter(State.RUNNING)
        if run.refusal:
            raise Failure(run.refusal)
        self.variables = self.executor.variables_of(self.graph) | {
            "execution": {"id": run.id, "originalId": run.id, "startDate": iso(run.created)},
            "inputs": run.inputs,
            "labels": run.labels,
            "outputs": self._outputs,
            "tasks": self._states,
            "errorLogs()": self._error_logs,
        }
        if run.trigger is not None:
            self.variables["trigger"] = run.trigger
        if self._errors:
            self._note_error(self._errors[-1])
        top = Place(flow.retry)
        if run.outcome is None:
            outcome = await self._interruptible(self.sequence(flow.tasks, top))
            run.outcome = run.outcome or outcome
            self._journal.save(run)
        state = run.outcome
        if (flow.errors or flow.cleanup) and not self._verdict:
            state = await self._interruptible(self.conclude(state, flow.errors, flow.cleanup, top))
        if state in PASSED and flow.outputs and not self._verdict:
            run.outputs = await in_thread(self._flow_outputs)
        return self._verdict or state

    async def _interruptible(self, work: Coroutine[Any, Any, State]) -> State:
        """In a task of its own, which a kill or an `exit` cancels."""
        self._work = asyncio.create_task(work)
        try:
            return await self._work
        except asyncio.CancelledError:
            if self.abandoned or not (ending := self._verdict or self.run.outcome):
                raise
            return ending
        finally:
            self._work = None

    async def exit(self, job: Job | None, state: State) -> None:
        """Leave `tasks`. The task and its groups end in this state, and all others are killed."""
        while job:
            self._exiting[job.record.key], job = state, job.place.parent
        self.run.outcome = state
        self._journal.save(self.run)
        assert self._work
        self._work.cancel()
        await asyncio.Future()

    def _flow_outputs(self) -> dict[str, Any]:
        outputs = {}
        for each in self.graph.flow.outputs:
            try:
                value = fill_in(each.value, lambda source: template(source).value(self.variables))
                outputs[each.id] = None if value is None else convert(each.type, value)
            except ValueError as error:
                if each.required or not isinstance(error, MissingValue):
                    raise Failure(f"the output '{each.id}': {error}") from None
                outputs[each.id] = None
        return dict(from_json(to_json(outputs)))

    def _enter(self, state: State) -> None:
        run = self.run
        if state is run.state:
            return
        run.state = state
        run.history.append((state, time.time()))
        self._journal.save(run)
        if state is not State.RUNNING and run.depth <= MAX_DEPTH:
            self._journal.announce(Notice(time.time(), "run", run.flow, self._summary()))

    def _summary(self) -> dict[str, Any]:
        run = self.run
        flow = self.graph.flow if hasattr(self, "graph") else None
        return {
            "executionId": run.id,
            "state": run.state.value,
            "namespace": flow and flow.namespace,
            "flowId": flow.id if flow else run.flow,
            "flowRevision": run.revision,
            "executionLabels": dict(run.labels),
            "outputs": run.outputs,
            "error": run.error,
            "depth": run.depth,
        }

    def pausing(self, change: int) -> None:
        self._pauses += change
        if not self.abandoned:
            self._enter(State.PAUSED if self._pauses else State.RUNNING)

    # Its tasks

    async def sequence(self, tasks: Sequence[Plugin], place: Place) -> State:
        state = State.SUCCESS
        for task in tasks:
            assert isinstance(task, Task)
            if (state := worst(state, await self._step(task, place))) not in PASSED:
                break
        return state

    async def conclude(
        self, outcome: State, errors: Sequence[Plugin], cleanup: Sequence[Plugin], place: Place
    ) -> State:
        if errors or cleanup:
            place = replace(place, cleanup=True)
            if outcome is State.FAILED:
                await self.sequence(errors, place)
            outcome = worst(outcome, await self.sequence(cleanup, place))
        return outcome

    async def _step(self, task: Task, place: Place) -> State:
        await self.executor.breathe()
        key, restarts = task.id + place.suffix, self.run.restarts
        parent = place.parent.record.key if place.parent else None
        record = self._earlier.pop(key, None) or TaskRun(
            key, task.id, time.time(), parent, place.values, restarts=restarts
        )
        if record.ended is not None:
            if record.restarts == restarts or (record.state in PASSED and not place.cleanup):
                return record.state
            record.restarts, record.state, record.created = restarts, State.RUNNING, time.time()
            record.ended = record.outcome = record.retry_at = None
        try:
            state = await perform(Job(self, task, record, place))
        except asyncio.CancelledError:
            if not self.abandoned:
                self._close(record, self._exiting.get(key, State.KILLED))
            raise
        self._close(record, state)
        return state

    def _close(self, record: TaskRun, state: State) -> None:
        record.state, record.ended, record.retry_at = state, time.time(), None
        if record.attempts and (attempt := record.attempts[-1]).ended is None:
            attempt.ended, attempt.state = record.ended, state
        if state in PASSED:
            record.rendered = None
        self.publish(record)
        self.save(record)
        metrics.TASK_RUNS.labels(self.run.flow, record.task, state.value).inc()

    def save(self, record: TaskRun) -> None:
        record.change = self._change = self._change + 1
        self._journal.save_task(self.run, record)

    def publish(self, record: TaskRun) -> None:
        """As `outputs.<task>`, or `outputs.<task>[value]` inside a ForEach."""
        if record.outputs:
            _put(self._outputs, record, record.outputs)
        _put(self._states, record, {"state": record.state.value})

    # Its log

    def log(self, message: str, level: Level, record: TaskRun | None) -> LogLine:
        text = presentable(message)
        if len(text) > MAX_LINE_CHARACTERS:
            text = f"{text[:MAX_LINE_CHARACTERS]}… ({len(text):,} characters)"
        self._change += 1
        about = (record.key, len(record.attempts)) if record else ("", 0)
        line = LogLine(self._change, *about, time.time(), level, text)
        self._journal.log(self.run, line)
        if level == "ERROR":
            self._errors.append(line)
        return line

    def fail(self, record: TaskRun | None, message: str) -> None:
        line = self.log(message, "ERROR", record)
        self._note_error(line)
        if self.run.outcome in (None, *PASSED):  # what fails in `errors` must not hide the cause
            self.run.error = f"{line.task}: {line.message}" if record else line.message
            self._journal.save(self.run)

    def _note_error(self, line: LogLine) -> None:
        self.variables["error"] = _described(line)

    def _error_logs(self) -> list[dict[str, Any]]:
        return [*map(_described, [*self._errors])]


def _described(line: LogLine) -> dict[str, Any]:
    task = line.task.partition("[")[0]
    return {
        "taskId": task,
        "level": line.level,
        "message": line.message,
        "timestamp": iso(line.time),
    }


def _put(tree: dict[str, Any], record: TaskRun, value: Mapping[str, Any]) -> None:
    *above, last = record.task, *record.values
    for step in above:
        tree = tree.setdefault(step, {})
    tree[last] = value
