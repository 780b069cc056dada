"""`headrace positions`."""

from argparse import Namespace
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

import orjson

from ..config.errors import Halt, Invalid, suggest
from ..config.flow import Flow, pipeline_name
from ..engine.contracts import Context, Owner, Sink, Trigger
from ..engine.messages import Position
from ..engine.plan import Plan
from ..engine.runs.contracts import SINK
from ..engine.runs.graph import Graph
from ..engine.sourcing import MANUAL_STREAM, cursor_stream
from ..state import cursors, positions
from ..state.cursors import RESET, Kept
from ..state.letters import Letters
from ..state.rename import rename_flow, rename_sink
from ..tasks.pipeline import Pipeline
from ..tasks.pipeline.cursors import sink_of
from .logs import printable
from .once import DONE, context_for, require_lock
from .pipeline_tasks import find_with_tasks, pipeline_tasks
from .project import Project

Stored = Mapping[Owner, Mapping[str, Position]]
Listing = tuple[Owner, str, Stored]
"""A sink, its target, and the positions to show for it."""


def _sinks(plan: Plan, name: str | None) -> dict[str, Sink]:
    if name is not None and name not in plan.sinks:
        raise Invalid(f"the flow has no sink '{name}'; {suggest(name, plan.sinks)}")
    return {each: sink for each, sink in plan.sinks.items() if name in (None, each)}


async def show_positions(project: Project, arguments: Namespace) -> int:
    if arguments.flow:
        flows = [find_with_tasks(project, arguments.flow)]
    else:
        flows = [(each, pipeline_tasks(each)) for each in project.load_all().plans.values()]
    for loaded, tasks in flows:
        async with context_for(project, loaded) as context:
            if isinstance(loaded, Plan):
                listings = _in_targets(loaded, context, project.owners(loaded))
            else:
                listings = _in_state(loaded, tasks, context)
            async for listing in listings:
                (_print_json if arguments.json else _print_plain)(*listing)
    return DONE


async def _in_targets(
    plan: Plan, context: Context, owners: Collection[Owner]
) -> AsyncIterator[Listing]:
    for name, sink in plan.sinks.items():
        async with sink.open(replace(context, inspecting=True)) as writer:
            stored = await writer.positions()
        own = Owner(plan.flow.name, name)
        shown = {each: stored[each] for each in stored if each == own or each not in owners}
        yield own, sink.target, shown


async def _in_state(graph: Graph, tasks: Iterable[str], context: Context) -> AsyncIterator[Listing]:
    if graph.triggers:
        own = Owner(graph.flow.name, SINK)
        stored = await context.store.read(partial(positions.load, flow=own.flow))
        streams = {stream: Position(*at) for stream, at in stored.items()}
        yield own, "its queue of runs", {own: streams} if streams else {}
    for name in tasks:
        for kept in await context.store.read(partial(cursors.load, flow=name)):
            own = Owner(name, kept.sink)
            yield own, kept.target or "reset", {own: {kept.stream: Position(kept.position)}}


def _print_plain(own: Owner, target: str, stored: Stored) -> None:
    print(printable(f"{own.flow} -> {own.sink} ({target}){'' if stored else ': nothing yet'}"))
    for owner, streams in stored.items():
        note = "" if owner == own else f"  (left by {owner.flow}/{owner.sink})"
        for stream, at in sorted(streams.items()):
            print(printable(f"  {stream}  {at.offset}{note}"))


def _print_json(_: Owner, target: str, stored: Stored) -> None:
    for owner, streams in stored.items():
        for stream, at in sorted(streams.items()):
            fields = {"target": target, "stream": stream, "offset": at.offset}
            print(orjson.dumps(owner._asdict() | fields).decode())


async def move_positions(project: Project, arguments: Namespace) -> int:
    loaded, tasks = find_with_tasks(project, arguments.flow)
    async with context_for(project, loaded) as context:
        require_lock(context)
        if isinstance(loaded, Plan):
            moved = await _move(project, loaded, context, arguments.previous, arguments.sink)
        else:
            moved = await _move_tasks(project, loaded, tasks, context, arguments)
    if not moved:
        raise Invalid(f"no target of this flow holds positions of '{arguments.previous}'")
    return DONE


async def _move(
    project: Project, plan: Plan, context: Context, source: str, only: str | None
) -> bool:
    flow, owners, moved = plan.flow.name, project.owners(plan), False
    old_flow, _, old_sink = source.partition("/")
    sinks = _sinks(plan, only)
    previous = {name: Owner(old_flow, old_sink or name) for name in sinks}
    if living := owners.intersection(previous.values()):
        raise Invalid(f"the flow '{old_flow}' still has the sink '{min(living).sink}'")
    if all(owner.flow != old_flow for owner in owners):
        moved = await rename_flow(context.store, old_flow, flow)
    if moved:
        print(f"Moved the inbox and the dead letters of {old_flow} to {flow}.")
    for name, sink in sinks.items():
        moved |= await _adopt(context, sink, previous[name], Owner(flow, name))
    return moved


async def _move_tasks(
    project: Project,
    graph: Graph,
    tasks: Mapping[str, Pipeline],
    context: Context,
    arguments: Namespace,
) -> bool:
    """From a flow's former name, or with `flow:task` from a task's."""
    old, new, of_task = arguments.previous, graph.flow.name, ":" in arguments.flow
    if of_task != (":" in old):
        raise Invalid("name a flow on both sides, or a pipeline task (flow:task) on both")
    former, _, old_sink = old.partition("/")
    owners = project.owners()
    is_gone = all(owner.flow != former for owner in owners)
    if not is_gone and (not old_sink or Owner(former, old_sink) in owners):
        raise Invalid(f"'{old}' still exists")
    for flow in (former.partition(":")[0], new):
        if not context.store.lock(f"{flow}~runs"):
            raise Halt(f"a process is executing the runs of '{flow}'; stop it first")
    if moved := is_gone and await rename_flow(
        context.store, former, min(tasks) if of_task else new
    ):
        print(f"Moved what is kept for {former}: its runs, positions and dead letters.")
    for name, task in tasks.items():
        previous = former if of_task else pipeline_name(former, task.id)
        if old_sink and arguments.sink:
            await rename_sink(context.store, name, old_sink, arguments.sink)
        own = replace(context, flow=Flow.model_construct(id=name))
        for kept in await context.store.read(partial(cursors.load, flow=name)):
            was = Owner(
                previous, old_sink if old_sink and kept.sink == arguments.sink else kept.sink
            )
            if kept.stage and was not in owners:
                moved |= await _adopt(
                    own, sink_of(kept, graph.loading), was, Owner(name, kept.sink)
                )
    return moved


async def _adopt(context: Context, sink: Sink, old: Owner, new: Owner) -> bool:
    async with sink.open(context) as writer:
        stored = await writer.positions()
        if old not in stored:
            return False
        for stream, at in stored.get(new, {}).items():
            if at.offset > stored[old].get(stream, at).offset:
                raise Halt(
                    f"the sink '{new.sink}' has got further in {stream} than "
                    f"{old.flow}/{old.sink}, so the move would load rows again"
                )
        await rename_sink(context.store, new.flow, old.sink, new.sink)
        count = await writer.adopt(old)
    print(f"Moved {count:,} positions from {old.flow}/{old.sink} to {new.flow}/{new.sink}.")
    return True


async def reset_positions(project: Project, arguments: Namespace) -> int:
    plan, tasks = find_with_tasks(project, arguments.flow)
    async with context_for(project, plan) as context:
        if isinstance(plan, Graph):
            return await _reset_tasks(plan, tasks, context, arguments)
        require_lock(context)
        for name, sink in _sinks(plan, arguments.sink).items():
            async with sink.open(context) as writer:
                streams = {stream for own in (await writer.positions()).values() for stream in own}
                starts = _source_starts(plan) if arguments.to == "earliest" else {}
                starts |= await _rewind(plan.triggers, context, streams, arguments.to)
                starts = {s: at for s, at in starts.items() if _is_chosen(s, arguments.stream)}
                if not starts:
                    raise Invalid(f"no stream of the sink '{name}' can be reset to {arguments.to}")
                for trigger in plan.triggers:
                    await trigger.before_reset(context, starts)
                await writer.claim(starts, reset=True)
            offsets = {stream: at.offset for stream, at in sorted(starts.items())}
            await Letters(context.store).withdraw(plan.flow.name, name, offsets)
            _print_starts(Owner(plan.flow.name, name), starts)
    return DONE


async def _reset_tasks(
    graph: Graph, tasks: Mapping[str, Pipeline], context: Context, arguments: Namespace
) -> int:
    """A flow's name stands for its triggers, and `flow:task` for that task's cursors."""
    store, flow = context.store, graph.flow.name
    if ":" in arguments.flow:
        return await _reset_cursors(flow, tasks[min(tasks)], context, arguments)
    if arguments.sink not in (None, SINK):
        raise Invalid(f"for a task's sink, name the task: {suggest(flow, tasks)}")
    require_lock(context)
    streams = set(await store.read(partial(positions.load, flow=flow)))
    streams |= {stream for _, stream in await store.read(partial(positions.of_others, flow=flow))}
    starts = await _rewind(graph.triggers, context, streams, arguments.to)
    if not (starts := {s: at for s, at in starts.items() if _is_chosen(s, arguments.stream)}):
        hint = f"; for a task's cursor, name it: {', '.join(tasks)}" if tasks else ""
        raise Invalid(f"no stream of the flow's triggers can be reset to {arguments.to}{hint}")
    for trigger in graph.triggers:
        await trigger.before_reset(context, starts)
    await store.write(lambda database: positions.claim(database, flow, starts, reset=True))
    _print_starts(Owner(flow, SINK), starts)
    return DONE


async def _reset_cursors(flow: str, task: Pipeline, context: Context, arguments: Namespace) -> int:
    name = pipeline_name(flow, task.id)
    kept = await context.store.read(partial(cursors.load, flow=name))
    known = {(each.stream, each.sink) for each in kept}
    if not known and (plan := task.sample_plan(flow)) and plan.source and plan.source.incremental:
        known = {(cursor_stream(str(plan.source_name)), sink) for sink in plan.sinks}
    resets = [
        Kept(stream, sink, 0, "", RESET)
        for stream, sink in sorted(known)
        if arguments.sink in (None, sink) and _is_chosen(stream, arguments.stream)
    ]
    if not resets or arguments.to != "earliest":
        raise Invalid(f"no cursor of '{name}' can be reset to {arguments.to}")
    await context.store.write(lambda database: cursors.save(database, name, resets))
    for each in resets:
        _print_starts(Owner(name, each.sink), {each.stream: Position(0)})
    return DONE


def _print_starts(owner: Owner, starts: Mapping[str, Position]) -> None:
    for stream, at in sorted(starts.items()):
        print(printable(f"{owner.flow} -> {owner.sink}: {stream} now starts at {at.offset}"))


def _source_starts(plan: Plan) -> dict[str, Position]:
    streams = [cursor_stream(plan.source_name)] if plan.source_name else []
    return dict.fromkeys(streams if plan.triggers else [*streams, MANUAL_STREAM], Position(0))


async def _rewind(
    triggers: Iterable[Trigger], context: Context, streams: Collection[str], to: str
) -> dict[str, Position]:
    starts: dict[str, Position] = {}
    for trigger in triggers:
        try:
            starts |= await trigger.rewind(context, streams, to)
        except ValueError as error:
            raise Invalid(f"--to: {error}") from None
    return starts


def _is_chosen(stream: str, wanted: str | None) -> bool:
    """By its whole name, or by a topic, a partition, a path or a source's id."""
    subject = stream.partition(":")[2]
    subject = subject.rpartition("@")[0] or subject
    return wanted in (None, stream, subject) or subject.startswith(f"{wanted}/")
