"""`headrace dead-letters`."""

import asyncio
import base64
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import orjson

from ..config.errors import Halt, Invalid
from ..engine.contracts import Context
from ..engine.plan import Plan
from ..state.inbox import Inbox, waiting_by_flow
from ..state.letters import REPLAY_QUEUE, Letters, StoredLetter
from ..state.store import Store
from .logs import printable
from .once import DEAD_LETTERS, DONE, FAILED, context_for, require_lock, run_triggers
from .pipeline_tasks import find_with_tasks, origin_of, plan_for_replay
from .project import Project

PAGE = 2000


async def _pages(
    letters: Letters, flow: str | None, ids: list[int]
) -> AsyncIterator[list[StoredLetter]]:
    """Only the letters that exist now, so that one whose replay fails is not met again."""
    known = await letters.find(flow, ids) if ids else []
    if unknown := set(ids) - {each.id for each in known}:
        raise Invalid(f"the flow '{flow}' has no dead letter {min(unknown)}")
    after, newest = 0, await letters.newest()
    while page := [
        each for each in await letters.find(flow, ids, after, PAGE) if each.id <= newest
    ]:
        yield page
        after = page[-1].id


def _describe(stored: StoredLetter) -> dict[str, Any]:
    letter = stored.letter
    try:
        raw = {"raw": letter.raw.decode()}
    except UnicodeDecodeError:
        raw = {"rawBase64": base64.b64encode(letter.raw).decode()}
    return {
        "id": stored.id,
        "flow": stored.flow,
        "time": datetime.fromtimestamp(stored.created, UTC).isoformat(timespec="seconds"),
        "place": letter.place,
        "stream": letter.stream,
        "offset": letter.position,
        "stage": letter.stage,
        "sinks": stored.sinks,
        "column": letter.field,
        "reason": letter.reason,
    } | raw


async def list_letters(project: Project, arguments: Namespace) -> int:
    shown = 0
    with closing(Store(project.state_folder)) as store:
        async for page in _pages(Letters(store), arguments.flow, []):
            for stored in page:
                letter = stored.letter
                column = f"{letter.field}: " if letter.field else ""
                line = (
                    f"{stored.id:<6} {stored.flow}  {letter.place}  {letter.stage}  "
                    f"{column}{letter.reason}"
                )
                print(
                    orjson.dumps(_describe(stored)).decode() if arguments.json else printable(line)
                )
            shown += len(page)
    if not shown:
        scope = f" of a flow '{arguments.flow}'" if arguments.flow else ""
        print(f"There are no dead letters{scope}.", file=sys.stderr)
    return DONE


async def show_letter(project: Project, arguments: Namespace) -> int:
    with closing(Store(project.state_folder)) as store:
        found = await Letters(store).find(ids=[arguments.id])
    if not found:
        raise Invalid(f"there is no dead letter {arguments.id}")
    if arguments.raw:
        sys.stdout.buffer.write(found[0].letter.raw)
        return DONE
    for key, value in _describe(found[0]).items():
        text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
        print(f"{key:<10} {printable(text)}")
    return DONE


async def drop_letters(project: Project, arguments: Namespace) -> int:
    dropped = 0
    with closing(Store(project.state_folder)) as store:
        async for page in _pages(Letters(store), arguments.flow, arguments.id):
            await Letters(store).delete(page)
            dropped += len(page)
    print(f"Dropped {dropped:,} dead letters.")
    return DONE


def _obstacle(stored: StoredLetter, plan: Plan, overwrite: bool) -> str | None:
    """Why replaying this letter would not be right, if it would not."""
    if stored.letter.replay is None and stored.letter.stage in plan.replacing_sinks:
        return "it stands for a snapshot that was refused; load all of it again"
    if stored.letter.replay is None:
        return "it stands for a file; mend the file, and it is read again"
    if not stored.passed:
        return "the flow has not passed it yet, and will read it again by itself"
    replay = orjson.loads(stored.letter.replay)
    entry, field = replay["entry"], stored.letter.field
    if "recipe" in replay and any(name == field for name, _, _ in replay["row"]):
        return f"its metadata field '{field}' was not text, and was not kept"
    if entry and entry != plan.source_name and entry not in plan.downstream:
        return f"the flow no longer has the stage '{entry}'"
    obstacles = (_obstacle_at(sink, entry, plan, overwrite) for sink in stored.sinks)
    return next(filter(None, obstacles), None)


def _obstacle_at(sink: str, entry: str | None, plan: Plan, overwrite: bool) -> str | None:
    if sink not in plan.sinks:
        return f"the flow no longer has the sink '{sink}'"
    if entry in plan.downstream and sink not in plan.downstream[entry]:
        return f"the sink '{sink}' no longer follows the stage '{entry}'"
    reads_source_again = entry is not None and entry == plan.source_name
    is_row_of_result = entry == sink and sink not in plan.replacing_sinks
    if sink in plan.whole_sinks and not (reads_source_again or is_row_of_result):
        return f"the sink '{sink}' needs its input whole; load all of it again"
    if plan.sinks[sink].order_matters and not overwrite:
        return (
            f"its row in '{sink}' may have changed since; "
            "give the sink a version, or pass --overwrite"
        )
    return None


async def replay_letters(project: Project, arguments: Namespace) -> int:
    loaded, tasks = find_with_tasks(project, arguments.flow)
    if isinstance(loaded, Plan):
        return await _replay(project, loaded, arguments.id, arguments)
    results = []
    async with context_for(project, loaded) as context:
        # One run at a time, as each may have other targets. What is still queued goes first.
        found: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for name in tasks:
            for stream in await Inbox(context.store, name, REPLAY_QUEUE).streams():
                found[name, origin_of(stream.name)] = []
        scope = min(tasks) if ":" in arguments.flow else loaded.flow.name
        async for page in _pages(Letters(context.store), scope, arguments.id):
            for stored in page:
                found[stored.flow, origin_of(stored.letter.stream)].append(stored.id)
        for (name, origin), ids in found.items():
            try:
                plan = await plan_for_replay(loaded, name, origin, context)
            except Invalid as error:
                print(printable(f"Not replaying letters of {name}: {error}."), file=sys.stderr)
                results.append(FAILED)
            else:
                results.append(await _replay(project, plan, ids or None, arguments, origin))
    if not results:
        print("Replaying 0 dead letters.")
    return FAILED if FAILED in results else max(results, default=DONE)


async def _replay(
    project: Project, plan: Plan, ids: list[int] | None, arguments: Namespace, origin: str = ""
) -> int:
    """No ids stand for all the letters, and None for only those that are queued already."""
    flow, result = plan.flow.name, DONE
    async with context_for(project, plan) as context:
        letters = Letters(context.store)
        newest = await letters.newest()
        if origin:
            await _require_only(context, origin)
        refused = ids is not None and await _queue(letters, plan, ids, arguments.overwrite, origin)
        # This includes letters that an earlier replay queued and could not deliver.
        if await _is_queued(context.store, flow):
            if context.store.lock(flow):
                result = await run_triggers(project, plan, context, {}, arguments.wait)
            else:
                await _wait_for_service(context.store, flow, arguments.wait)
                if await _failed_again(letters, flow, newest):
                    print(f"See why with: headrace dead-letters list {flow}", file=sys.stderr)
                    result = DEAD_LETTERS
    return FAILED if refused else result


async def _require_only(context: Context, origin: str) -> None:
    """The whole queue goes to one run's targets, so it must hold no letters of another."""
    require_lock(context)
    queued = await Inbox(context.store, context.flow.name, REPLAY_QUEUE).streams()
    if others := {origin_of(each.name) for each in queued} - {origin}:
        raise Halt(f"the letters of {min(others)} are still queued, and must be replayed first")


async def _queue(
    letters: Letters, plan: Plan, ids: list[int], overwrite: bool, origin: str
) -> bool:
    """Queue the letters that can be replayed. True if some cannot."""
    queued = 0
    refused: dict[str, list[int]] = {}
    async for page in _pages(letters, plan.flow.name, ids):
        ready = []
        for stored in page:
            if obstacle := _obstacle(stored, plan, overwrite):
                refused.setdefault(obstacle, []).append(stored.id)
            else:
                ready.append(stored)
        queued += await letters.queue_replay(plan.flow.name, ready, origin)
    for obstacle, (first, *others) in refused.items():
        more = f" and {len(others):,} more" if others else ""
        print(printable(f"Not replaying letter {first}{more}: {obstacle}."), file=sys.stderr)
    print(f"Replaying {queued:,} dead letters.", flush=True)
    return bool(refused)


async def _is_queued(store: Store, flow: str) -> bool:
    return (flow, REPLAY_QUEUE) in await waiting_by_flow(store)


async def _failed_again(letters: Letters, flow: str, after: int) -> bool:
    """The running flow may make new letters of other records meanwhile."""
    newer = await letters.find(flow, after=after)
    return any(each.letter.stream.startswith(f"{REPLAY_QUEUE}:") for each in newer)


async def _wait_for_service(store: Store, flow: str, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            while await _is_queued(store, flow):
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise Halt(
            "the running service has not taken them yet; they stay queued until it does"
        ) from None
