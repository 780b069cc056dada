"""One task run of a pipeline.

It is one event in a stream of its own, which each sink commits with the rows. So another attempt
reaches only the sinks that lack them. Once the outcome is in the run, the stream is forgotten.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ...config.errors import Failure, HeadraceError
from ...config.expressions import to_json
from ...config.model import Loading
from ...config.plugins import Plugin, build
from ...engine.contracts import Context, Feed, Owner, Reader, Source, Trigger
from ...engine.messages import Messages, Position
from ...engine.plan import Plan, PlanError
from ...engine.runner import Runner
from ...engine.runs.effects import effect_key, taking_turns
from ...engine.runs.job import Job
from ...engine.sourcing import TASK_STREAM, cursor_stream
from ...engine.threads import in_thread
from ...formats.json import JsonDecoder
from ...state import runs
from ...state.records import created_at
from . import Pipeline
from .cursors import Carrier
from .reports import Counts, TaskStatus
from .stages import Stage, as_rendered, complete, fill, is_constant, paths_in


async def load(task: Pipeline, job: Job) -> dict[str, Any]:
    key = effect_key(job)
    if job.record.memo.get("key") != key:
        job.remember(key=key, rendered={}, counts={}, done=False)
    loading = replace(job.walk.graph.loading, defaults=job.flow.plugin_defaults)
    plan = await _plan(task, job, loading)
    _refuse_renamed(job, plan)
    counts, stream = Counts(job), f"{TASK_STREAM}{job.run.id}/{key}"
    context = Context(
        plan.flow,
        job.root,
        job.executor.flows.settings,
        job.store,
        TaskStatus(plan.flow.name, job),
        once=True,
        variables=job.variables,
        witness=counts,
    )
    subjects, carrier, owners = [sink.target for sink in plan.sinks.values()], None, None
    if plan.source and plan.source.incremental:
        moving = {s for s in plan.sinks if not is_constant(task.stage_of(plan, s, loading))}
        carrier = Carrier(plan, context, moving, loading)
        subjects.append(f"the {carrier.stream} of {plan.flow.name}")
        if not await carrier.was_reset():
            owners = await in_thread(job.executor.flows.owners)
    async with taking_turns(job, subjects):
        if not job.record.memo["done"]:
            await job.durable()  # the rendered targets, before any of them is written
            trigger = _TaskRun.model_construct(type="run", stream=stream, carrier=carrier)
            await Runner(plan, context, {"run": trigger}, owners, asyncio.Event()).run()
            if carrier:  # only now have the sinks closed and uploaded their files
                await carrier.keep()
            job.remember(done=True)
        await job.durable()
        await _forget(plan, context, stream)
    return counts.conclude(plan)


def _refuse_renamed(job: Job, plan: Plan) -> None:
    """Under another name, a sink would not find its note that it has the rows."""
    memo = job.record.memo
    lost = memo["counts"].keys() - (plan.sinks if memo.get("name") == plan.flow.name else ())
    if lost and not memo["done"]:
        raise Failure(
            f"the sink '{min(lost)}' of {memo['name']} may have this run's rows already, and has "
            "been renamed or removed since; change it back, or start a new run"
        )
    job.remember(name=plan.flow.name)


async def _plan(task: Pipeline, job: Job, loading: Loading) -> Plan:
    """Each attempt renders as the first did: a target named after `now()` must stay the same."""
    stages, variables = complete(task.stages, loading), job.variables
    rendered = dict(job.record.memo["rendered"])

    def make() -> Plan:
        filled = (fill(each, variables, loading, job.executor.files, rendered) for each in stages)
        first, *rest = (build("stage", each, as_rendered(loading)) for each in filled)
        return task.plan(job.run.flow, [_scoped(first, stages[0], job), *rest])

    try:
        plan = await in_thread(make)
    except PlanError as error:
        raise Failure(str(error)) from None
    job.remember(rendered=rendered)
    return plan


def _scoped(source: Plugin, stage: Stage, job: Job) -> Plugin:
    """Runs that may read other rows need other cursors, which hang on the source's name."""
    if not (isinstance(source, Source) and source.incremental):
        return source
    used = {path[1:2] for path in paths_in(stage) if path[0] == "inputs"}
    inputs = {k: v for k, v in sorted(job.run.inputs.items()) if {(), (k,)} & used}
    if not inputs and not job.place.values:
        return source
    digest = hashlib.sha256(to_json([job.place.values, inputs])).hexdigest()[:16]
    return source.model_copy(update={"id": f"{source.id or f'{source.type}-source'}/{digest}"})


class _TaskRun(Trigger):
    stream: str
    carrier: Any

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Reader]:
        yield self

    async def run(self, feed: Feed) -> None:
        start, end = Position(0), Position(1)
        if self.carrier:
            await self.carrier.bring(feed)
        if (await feed.claim({self.stream: start}))[self.stream] == start:
            await feed.send(Messages(self.stream, start, end, JsonDecoder(), [b"{}"], [0], 2, ""))
        await feed.drain()

    async def acknowledge(self, feed: Feed) -> None:
        pass


async def _forget(plan: Plan, context: Context, stream: str) -> None:
    """Also what failed runs have left, once they can no longer be restarted."""
    for name, sink in plan.sinks.items():
        try:
            async with sink.open(context) as writer:
                own = (await writer.positions()).get(Owner(plan.flow.name, name), {})
                streams = [stream, *await _abandoned(own, context)]
                if plan.source and not plan.source.incremental:
                    streams.append(cursor_stream(str(plan.source_name)))
                await writer.forget(streams)
        except HeadraceError as error:
            context.status.log.info(f"{name} keeps this run's position for now: {error}")


async def _abandoned(positions: Mapping[str, Position], context: Context) -> list[str]:
    # By age too: a run that this project does not know may be another one's.
    cutoff = time.time() - context.settings.keep_runs_for
    old = {
        stream: run
        for stream in positions
        if stream.startswith(TASK_STREAM)
        and created_at(run := stream.removeprefix(TASK_STREAM).partition("/")[0]) < cutoff
    }
    return await context.store.read(
        lambda database: [stream for stream, run in old.items() if not runs.find(database, run)]
    )
