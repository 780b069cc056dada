"""The trial of a flow of tasks."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from ...config import pretence
from ...config.errors import Invalid, suggest
from ...config.expressions import Rendered
from ...config.expressions.values import map_texts
from ...config.settings import Settings
from ...engine.contracts import Occasion, Owner
from ...engine.runs.contracts import Group, Task
from ...engine.runs.executor import Executor
from ...engine.runs.graph import Graph
from ...engine.runs.starter import Starter
from ...engine.threads import in_thread
from ...state import kv, queue
from ...state.records import Run
from ...tasks.waits import Pause
from ...triggers.schedule.timed import Timed
from .bench import Bench
from .content import with_files
from .events import chosen_trigger, event_of
from .given import Misfit, StandIn
from .outcome import NOT_STARTED
from .results import collect_files, collect_letters, collect_runs
from .tasks import Director, direct, family_of, is_script

_revisions: dict[tuple[Path, str], list[object]] = {}
"""The workers of a Python flow outlive a trial, and are known by its revision."""


class _Flows:
    """As the executor asks for them."""

    def __init__(
        self, graph: Graph, settings: Settings, bench: Bench, find: Callable[[str], Graph]
    ) -> None:
        self.root, self.settings, self.director = bench.root, settings, Director(bench)
        self._find, self._secrets = find, bench.given.secrets
        self._graphs = {graph.flow.name: self._prepared(graph)}

    def _prepared(self, graph: Graph) -> Graph:
        direct(graph)
        graph.revision = 1
        if graph.file.endswith(".py"):
            known = _revisions.setdefault((self.root, graph.flow.name), [])
            known += [] if (version := (graph.source, self._secrets)) in known else [version]
            graph.revision += known.index(version)
        return graph

    def current(self, name: str) -> Graph:
        if name not in self._graphs:
            self._graphs[name] = self._prepared(self._find(name))
        return self._graphs[name]

    def parse(self, file: str, source: str) -> Graph:
        return next(each for each in self._graphs.values() if each.file == file)

    def is_loaded(self, name: str) -> bool:
        return False

    def is_disabled(self, name: str) -> bool:
        return False

    def owners(self) -> Collection[Owner]:
        return ()


async def try_tasks(
    graph: Graph, settings: Settings, bench: Bench, find: Callable[[str], Graph]
) -> None:
    flows, namespace = _Flows(graph, settings, bench, find), graph.flow.namespace or ""
    await in_thread(_check, graph, bench, flows)
    executor, director = Executor(flows, bench.store, serving=False), flows.director
    for key, value in bench.given.kv.items():
        await bench.store.write(
            partial(kv.put, namespace=namespace, key=key, value=value, ttl=None, overwrite=True)
        )
    await executor.register(graph)
    if (run := await in_thread(_new_run, Starter(executor, graph), bench)) is None:
        bench.outcome.state = NOT_STARTED
        return
    director.run_id = run.id
    dispatching = asyncio.create_task(executor.run())
    try:
        await executor.start(run)
        await executor.ended(run.id)
        while await bench.store.read(queue.busy_flows):
            await asyncio.sleep(0.005)  # subflows that it did not wait for
    finally:
        dispatching.cancel()
        await asyncio.wait([dispatching])
        await executor.drain(0)
        await bench.store.read(
            lambda database: collect_runs(database, bench, run.id, namespace, director.skipped)
        )
    if director.misfit:
        raise director.misfit
    await collect_letters(bench, lambda _: None)
    await in_thread(collect_files, bench)


def _new_run(starter: Starter, bench: Bench) -> Run | None:
    given, graph, files = bench.given, starter.graph, starter.executor.files
    inputs = with_files(given.inputs, bench.root, files)
    _check_inputs(graph, inputs)
    trigger = chosen_trigger(graph.triggers, given)
    is_fired = given.trigger or given.event is not None or isinstance(trigger, Timed)
    if trigger and is_fired:
        event = event_of(trigger, given, starter.executor.variables_of(graph))
        fired = trigger.model_copy(update={"inputs": trigger.inputs | map_texts(inputs, Rendered)})
        if isinstance(trigger, Timed) and not (
            given.now or given.event
        ):  # or it would depend on the day
            fired = fired.model_copy(update={"conditions": []})
        run = starter.run_for(fired, Occasion(with_files(event, bench.root, files)))
    else:
        try:
            run = starter.new_run(inputs, {})
        except Invalid as error:
            raise Misfit(str(error).partition("; give it with")[0], "inputs") from None
        run.trigger = with_files(given.event, bench.root, files)
    if run:
        run.created = pretence.now().timestamp()
    return run


def _check_inputs(graph: Graph, inputs: Collection[str]) -> None:
    declared = [each.id for each in graph.flow.inputs]
    for name in inputs:
        if name not in declared:
            raise Misfit(f"there is no input '{name}'; {suggest(name, declared)}", "inputs", name)


def _check(graph: Graph, bench: Bench, flows: _Flows) -> None:
    given = bench.given
    for key in sorted(given.model_fields_set & {"records", "text", "file", "messages", "source"}):
        reason = f"'{key}' is for a pipeline; a flow of tasks takes 'event', 'inputs' and 'tasks'"
        raise Misfit(reason, key)
    for name, stand_ins in given.tasks.items():
        task = _task_named(name, graph, flows, "tasks", name)
        for index, each in enumerate(stand_ins):
            if problem := _problem(each, task):
                raise Misfit(problem, "tasks", name, index)
    for name in given.tables:
        first, *rest = name.split("/")
        owner = first if first in graph.nodes or len(rest) < 2 else f"{first}/{rest[0]}"
        if not rest or family_of(_task_named(owner, graph, flows, "tables", name)) != "pipeline":
            raise Misfit("expected <task>/<sink>, of a pipeline task", "tables", name)


def _task_named(name: str, graph: Graph, flows: _Flows, *at: str) -> Task:
    flow, _, id = name.rpartition("/")
    try:
        nodes = (flows.current(flow) if flow else graph).nodes
    except Invalid as error:
        raise Misfit(str(error), *at) from None
    if id not in nodes:
        raise Misfit(f"there is no task '{id}'; {suggest(id, nodes)}", *at)
    return nodes[id].task


def _problem(stand_in: StandIn, task: Task) -> str | None:
    if isinstance(task, Group):
        return f"'{task.id}' only runs other tasks; give those their stand-ins"
    if stand_in.source and family_of(task) != "pipeline":
        return "'source' is for a pipeline task"
    if stand_in.resume is not None and not isinstance(task, Pause):
        return "'resume' is for a pause"
    if stand_in.run and not is_script(task):
        return f"'run' is for scripts and Python; a {task.type} task needs outputs or a failure"
    return None
