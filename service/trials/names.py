"""Checking the names that a test expects things of, so that a misspelled one cannot pass."""

from collections.abc import Callable, Collection
from typing import Any

from ...config.errors import Invalid, suggest
from ...engine.plan import Plan
from ...engine.runs.graph import Graph
from ..pipeline_tasks import pipeline_tasks
from ..project import Loaded
from .cases import Expect
from .given import Misfit

Find = Callable[[str], Graph]
OF_RUNS = ("state", "outputs", "labels", "tasks", "kv")


def check_names(expect: Expect, flow: Loaded, find: Find) -> None:
    """Raises `Misfit`, with a place under `expect`."""
    try:
        for key in ("rows", "text"):
            for name in getattr(expect, key):
                _check_sink(name, flow, find, key)
        if isinstance(flow, Plan):
            _check_pipeline(expect, flow)
        else:
            _check_run(expect, flow, find)
    except Misfit as error:
        raise Misfit(str(error), "expect", *error.location) from None


def _require(kind: str, name: str, known: Collection[str], *at: str) -> None:
    if name not in known:
        raise Misfit(f"there is no {kind} '{name}'; {suggest(name, known)}", *at)


def _check_pipeline(expect: Expect, plan: Plan) -> None:
    for key in expect.model_fields_set.intersection(OF_RUNS):
        raise Misfit(f"'{key}' is for a flow of tasks, and this one has a pipeline", key)
    for name in expect.calls:
        _require("source", name, [*filter(None, [plan.source_name])], "calls", name)


def _check_run(expect: Expect, graph: Graph, find: Find) -> None:
    for name in expect.outputs:
        _require("output", name, [each.id for each in graph.flow.outputs], "outputs", name)
    for key in ("tasks", "calls"):
        for name in getattr(expect, key):
            flow, _, id = name.rpartition("/")
            _require(
                "task", id, (_found(flow, find, key, name) if flow else graph).nodes, key, name
            )


def _found(name: str, find: Find, *at: str) -> Graph:
    try:
        return find(name)
    except Invalid as error:
        raise Misfit(str(error), *at) from None


def _check_sink(name: str, flow: Loaded, find: Find, key: str) -> None:
    parts = name.split("/")
    plan: Plan | None
    if isinstance(flow, Plan):
        plan = flow
    else:
        if parts[0] not in flow.nodes and len(parts) > 2:
            flow = _found(parts.pop(0), find, key, name)
        tasks = {each.id: each for each in pipeline_tasks(flow).values()}
        if len(parts) < 2:
            raise Misfit("in a flow of tasks, a sink is called <task>/<sink>", key, name)
        _require("pipeline task", parts[0], tasks, key, name)
        plan = tasks[parts.pop(0)].sample_plan(flow.flow.name)
    if plan is None:
        return
    _require("sink", parts[0], plan.sinks, key, name)
    sink: Any = plan.sinks[parts[0]]
    table, is_routed = "/".join(parts[1:]), getattr(sink, "route", None)
    if is_routed and not table:
        raise Misfit(f"records choose its table, so name one: {name}/…", key, name)
    if table and not is_routed and plan is flow:  # a task's table may be an expression
        _require("child table", table, [c.table for c in getattr(sink, "children", ())], key, name)
