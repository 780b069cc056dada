"""`headrace positions`."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from dataclasses import replace

import orjson

from ..config.errors import Halt, Invalid, suggest
from ..engine.contracts import Context, Owner, Sink
from ..engine.messages import Position
from ..engine.plan import Plan
from ..engine.sourcing import MANUAL_STREAM
from ..state.letters import Letters
from ..state.rename import rename_flow, rename_sink
from .logs import printable
from .once import DONE, context_for, require_lock
from .project import Project

Stored = Mapping[Owner, Mapping[str, Position]]


def _sinks(plan: Plan, name: str | None) -> dict[str, Sink]:
    if name is not None and name not in plan.sinks:
        raise Invalid(f"the flow has no sink '{name}'; {suggest(name, plan.sinks)}")
    return {each: sink for each, sink in plan.sinks.items() if name in (None, each)}


async def show_positions(project: Project, arguments: Namespace) -> int:
    plans = (
        [project.find_pipeline(arguments.flow)]
        if arguments.flow
        else project.load_all().plans.values()
    )
    for plan in plans:
        if not isinstance(plan, Plan):
            continue
        owners = project.owners(plan)
        async with context_for(project, plan) as context:
            for name, sink in plan.sinks.items():
                async with sink.open(replace(context, inspecting=True)) as writer:
                    stored = await writer.positions()
                own = Owner(plan.flow.name, name)
                shown = {each: stored[each] for each in stored if each == own or each not in owners}
                (_print_json if arguments.json else _print_plain)(own, sink, shown)
    return DONE


def _print_plain(own: Owner, sink: Sink, stored: Stored) -> None:
    print(printable(f"{own.flow} -> {own.sink} ({sink.target}){'' if stored else ': nothing yet'}"))
    for owner, positions in stored.items():
        note = "" if owner == own else f"  (left by {owner.flow}/{owner.sink})"
        for stream, at in sorted(positions.items()):
            print(printable(f"  {stream}  {at.offset}{note}"))


def _print_json(_: Owner, sink: Sink, stored: Stored) -> None:
    for owner, positions in stored.items():
        for stream, at in sorted(positions.items()):
            fields = {"target": sink.target, "stream": stream, "offset": at.offset}
            print(orjson.dumps(owner._asdict() | fields).decode())


async def move_positions(project: Project, arguments: Namespace) -> int:
    plan = project.find_pipeline(arguments.flow)
    flow, owners, moved = plan.flow.name, project.owners(plan), False
    old_flow, _, old_sink = arguments.previous.partition("/")
    sinks = _sinks(plan, arguments.sink)
    previous = {name: Owner(old_flow, old_sink or name) for name in sinks}
    if living := owners.intersection(previous.values()):
        raise Invalid(f"the flow '{old_flow}' still has the sink '{min(living).sink}'")
    async with context_for(project, plan) as context:
        require_lock(context)
        if all(owner.flow != old_flow for owner in owners):
            moved = await rename_flow(context.store, old_flow, flow)
        if moved:
            print(f"Moved the inbox and the dead letters of {old_flow} to {flow}.")
        for name, sink in sinks.items():
            moved |= await _adopt(context, sink, previous[name], Owner(flow, name))
    if not moved:
        raise Invalid(f"no target of this flow holds positions of '{arguments.previous}'")
    return DONE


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
    plan = project.find_pipeline(arguments.flow)
    async with context_for(project, plan) as context:
        require_lock(context)
        for name, sink in _sinks(plan, arguments.sink).items():
            async with sink.open(context) as writer:
                streams = {stream for own in (await writer.positions()).values() for stream in own}
                starts = await _rewind(plan, context, streams, arguments.to)
                starts = {s: at for s, at in starts.items() if _is_chosen(s, arguments.stream)}
                if not starts:
                    raise Invalid(f"no stream of the sink '{name}' can be reset to {arguments.to}")
                await writer.claim(starts, reset=True)
            offsets = {stream: at.offset for stream, at in sorted(starts.items())}
            await Letters(context.store).withdraw(plan.flow.name, name, offsets)
            for stream, offset in offsets.items():
                print(printable(f"{plan.flow.name} -> {name}: {stream} now starts at {offset}"))
    return DONE


async def _rewind(
    plan: Plan, context: Context, streams: Collection[str], to: str
) -> dict[str, Position]:
    starts = {}
    if plan.source and to == "earliest":
        starts[f"cursor:{plan.source_name}"] = Position(0)
        if not plan.triggers:
            starts[MANUAL_STREAM] = Position(0)
    for trigger in plan.triggers:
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
