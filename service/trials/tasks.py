"""What becomes of each task in a trial: it runs, it takes no time, or something stands in."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NoReturn

from ...config import pretence
from ...config.errors import Failure
from ...config.expressions import ExpressionError, template
from ...config.model import fill_in, with_numbers
from ...config.retry import Retry
from ...engine.runs.contracts import Group, Outputs, Task
from ...engine.runs.graph import Graph
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from ...pyflows.attempt import Order
from ...state.records import State
from ...tasks.function import PythonFunction
from ...tasks.loops import LoopUntil
from ...tasks.waits import Pause, Sleep
from .bench import Bench, Unmet, recast
from .content import with_files
from .given import Misfit, StandIn

MAX_STEPS = 20_000
PURE = {"kv", "storage", "convert", "subflow", "waits"}
"""Modules of tasks that touch nothing but the state."""
SCRIPTS = {"scripts", "function", "duckdb"}
OF_EVERY_TASK = Task.keys_of(Task.model_fields)
LISTS_ITEMS = "__items"
"""How the id ends of the step that a Python flow has before each `map`."""


def family_of(task: Task) -> str:
    """Its module under `tasks/`. Empty for another package's."""
    model = next(each for each in type(task).__mro__ if not issubclass(each, Directed))
    package, _, inside = model.__module__.partition(".tasks.")
    return inside.partition(".")[0] if package == "headrace" else ""


def is_script(task: Task) -> bool:
    return family_of(task) in SCRIPTS and not (
        getattr(task, "file", None) or isinstance(task, Group)
    )


class Directed:
    """Mixed into each task's model, so that the copy which the engine renders has it too."""

    async def run(self, job: Job) -> Outputs:
        director: Director = job.executor.flows.director  # type: ignore[attr-defined]
        return await director.perform(self, job, super().run)  # type: ignore[arg-type,misc]


@cache
def _directed(model: type[Task]) -> type[Task]:
    return type(model.__name__, (Directed, model), {"__module__": __name__})


class _Prompt(Retry):
    """It counts its waits towards `maxDuration`, and does not make them."""

    def wait(self, attempts: int, elapsed: float) -> float | None:
        for made in range(1, attempts + 1):
            if (wait := super().wait(made, elapsed)) is None:
                return None
            elapsed += wait
        return 0


def direct(graph: Graph) -> None:
    """The graph is changed."""
    tasks = [node.task for node in graph.nodes.values()]
    for task in tasks:
        object.__setattr__(task, "__class__", _directed(type(task)))
    for retry in filter(None, (graph.flow.retry, *(each.retry for each in tasks))):
        object.__setattr__(retry, "__class__", _Prompt)


class _Pause(Pause):
    resume: Any

    async def _wait(self, job: Job) -> Any:
        if self.resume is None:
            raise TimeoutError
        return {"inputs": self.resume, "time": pretence.now().timestamp()}


class _Function(PythonFunction):
    def _order(self, job: Job) -> Order:
        return super()._order(job)._replace(connections={})


class Director:
    def __init__(self, bench: Bench) -> None:
        self.run_id = ""
        """Of the run that is on trial. Others are its subflows."""
        self.skipped: set[tuple[str, str]] = set()
        self.misfit: Misfit | None = None
        self._bench, self._steps = bench, 0
        self._calls = Counter[tuple[str, tuple[str, ...]]]()

    async def perform(
        self, task: Task, job: Job, really: Callable[[Job], Awaitable[Outputs]]
    ) -> Outputs:
        name = task.id if job.run.id == self.run_id else f"{job.run.flow}/{task.id}"
        self._steps += 1
        try:
            if self._steps > MAX_STEPS:
                self._give_up(job, f"it ran {MAX_STEPS:,} tasks; does a loop never end?")
            return await self._perform(name, task, job, really)
        except Misfit as error:
            self.misfit = self.misfit or error
            self._give_up(job, str(error))
        except Unmet as error:
            if not self._bench.limits.skips:
                self._give_up(job, str(error))
            self._bench.note(f"skipped: {error}")
            self.skipped.add((job.run.id, job.record.key))
        return None

    def _give_up(self, job: Job, reason: str) -> NoReturn:
        """In a way that no retry, `allowFailure` or `errors` can make good."""
        self._bench.outcome.unfinished = self._bench.outcome.unfinished or reason
        job.walk.end_as(State.KILLED, reason)
        raise asyncio.CancelledError

    async def _perform(
        self, name: str, task: Task, job: Job, really: Callable[[Job], Awaitable[Outputs]]
    ) -> Outputs:
        if isinstance(task, LoopUntil):
            return await _without_waits(task).run(job)
        if isinstance(task, Group):
            return await really(job)
        stand_in, family = self._stand_in(name, job), family_of(task)
        if stand_in and not (stand_in.run or stand_in.source or stand_in.resume is not None):
            return await self._pretend(name, task, job, stand_in)
        if isinstance(task, Sleep):
            if task.timeout and task.duration > task.timeout:
                raise Failure(f"it timed out after {task.timeout:g} s")
            return None
        if isinstance(task, Pause):
            return await self._pause(name, task, stand_in).run(job)
        if family == "pipeline":
            return await self._pipeline(name, task, stand_in).run(job)
        if task.nature == "instant" or family in PURE:
            return await really(job)
        is_ours = family == "function" and task.id.endswith(LISTS_ITEMS)
        if is_script(task) and (stand_in or is_ours or self._bench.given.run_scripts):
            if isinstance(task, PythonFunction):
                return await recast(task, _Function).run(job)
            return await really(job)
        where = f" for {', '.join(job.place.values)}" if job.place.values else ""
        other = ", or let it run with {run: true}" if is_script(task) else ""
        raise Unmet(
            f"the task '{name}' ({task.type}) has no stand-in{where}; "
            f"give it one with tasks: {{{name}: {{outputs: …}}}}{other}"
        )

    def _stand_in(self, name: str, job: Job) -> StandIn | None:
        """Those for a loop's value go before the others."""
        listed, values = self._bench.given.tasks.get(name, []), job.place.values
        own = [
            each
            for each in listed
            if each.values and (*each.values,) == values[-len(each.values) :]
        ]
        if not (fitting := own or [each for each in listed if not each.values]):
            return None
        self._calls[name, values] += 1
        return fitting[min(self._calls[name, values], len(fitting)) - 1]

    async def _pretend(self, name: str, task: Task, job: Job, stand_in: StandIn) -> Outputs:
        self._bench.called(name, await in_thread(_keys_of, task, job))
        job.output(with_files(stand_in.outputs, self._bench.root, job.executor.files))
        if stand_in.fail:
            raise Failure(stand_in.fail)
        return None

    def _pause(self, name: str, task: Pause, stand_in: StandIn | None) -> Pause:
        if not stand_in and task.pause_duration is None:
            raise Unmet(
                f"nobody resumes the pause '{name}'; do so with tasks: {{{name}: {{resume: {{}}}}}}"
            )
        return recast(task, _Pause, resume=stand_in and stand_in.resume)

    def _pipeline(self, name: str, task: Task, stand_in: StandIn | None) -> Task:
        from .staging import StagedPipeline

        rows = stand_in and stand_in.source
        return recast(task, StagedPipeline, bench=self._bench, rows=rows, called=name)


def _without_waits(loop: LoopUntil) -> LoopUntil:
    limits = loop.check_frequency
    most = limits.max_iterations
    if limits.max_duration and limits.interval:
        in_time = math.ceil(limits.max_duration / limits.interval)
        most = min(most or in_time, in_time)
    hurried = limits.model_copy(update={"interval": 0, "max_iterations": most})
    return recast(loop, LoopUntil, check_frequency=hurried)


def _keys_of(task: Task, job: Job) -> dict[str, Any]:
    """As the flow has them, with each expression rendered as text."""
    made = {name: f"<{name}>" for name in getattr(task, "output_files", None) or ()}
    lent = {name: made if name == "outputFiles" else f"<{name}>" for name in task.lends}
    variables = lent | job.variables
    if isinstance(task, PythonFunction):
        outputs = job.variables["outputs"]
        return {"uses": {each: outputs.get(each, {}).get("value") for each in task.uses}}
    keys = {}
    for key, value in job.task.written.items():
        if key not in OF_EVERY_TASK:
            try:
                keys[key] = fill_in(
                    with_numbers(value), lambda each: template(each).render(variables)
                )
            except ExpressionError as error:
                raise Failure(f"{key}: {error}") from None
    return keys
