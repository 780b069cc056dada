"""`headrace schedules`."""

import asyncio
import math
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, datetime, time
from functools import partial
from itertools import islice, takewhile
from sqlite3 import Connection
from typing import Any

from ..config.errors import Invalid, suggest
from ..config.expressions import to_json
from ..engine.plan import Plan
from ..engine.runs.executor import Executor
from ..engine.runs.graph import Graph
from ..engine.runs.starter import Starter
from ..engine.threads import in_thread
from ..state import schedules
from ..state.records import PASSED, Run
from ..state.runs import Receipt
from ..state.schedules import Schedule
from ..state.store import Store
from ..triggers.schedule import ScheduleTrigger, timed
from ..triggers.schedule.timed import Timed
from .attending import DONE, FAILED, attend, executing
from .logs import printable
from .project import Loaded, Project

MOST_BACKFILLED = 10_000

Change = Callable[[Connection, Schedule, float], bool]


def _timed(plan: Loaded, name: str | None) -> list[Timed]:
    found = {each.name: each for each in plan.triggers if isinstance(each, Timed)}
    if not found:
        raise Invalid(f"the flow '{plan.flow.name}' has no schedule that is enabled")
    if name and name not in found:
        raise Invalid(f"'{plan.flow.name}' has no schedule '{name}'; {suggest(name, found)}")
    return [found[name]] if name else [*found.values()]


def _only_schedule(plan: Loaded, name: str | None) -> ScheduleTrigger:
    if plan.flow.disabled:
        raise Invalid(f"the flow '{plan.flow.name}' is disabled")
    found = [each for each in _timed(plan, name) if isinstance(each, ScheduleTrigger)]
    if not found:
        raise Invalid("a deadline can only be listed, paused and unpaused")
    if len(found) > 1:
        raise Invalid(f"say which with --trigger: {', '.join(each.name for each in found)}")
    return found[0]


def _describe(plan: Loaded, trigger: Timed, database: Connection) -> dict[str, Any]:
    schedule, text = Schedule(plan.flow.name, trigger.name), trigger.line.text
    paused, last = schedules.paused_since(database, schedule), None
    if isinstance(plan, Graph):
        last = schedules.last_started(database, schedule)
    state = "disabled" if plan.flow.disabled else "paused" if paused else "active"
    instant = trigger.next_from(timed.now()) if state == "active" else None
    return schedule._asdict() | {
        "cron": trigger.cron,
        "timezone": trigger.timezone,
        "state": state,
        "pausedSince": paused and text(paused),
        "next": instant and text(instant),
        "last": last
        and {"id": last.id, "date": (last.trigger or {}).get("date"), "state": last.state.value},
    }


async def list_schedules(project: Project, arguments: Namespace) -> int:
    if arguments.flow:
        plans = [project.find(arguments.flow)]
    else:
        flows = project.load_all()
        plans = [*flows.plans.values()]
        for error in flows.errors.values():
            print(error, file=sys.stderr)
    with closing(Store(project.state_folder)) as store:
        found = [
            await store.read(partial(_describe, plan, trigger))
            for plan in plans
            for trigger in plan.triggers
            if isinstance(trigger, Timed)
        ]
    if not found:
        print("There are no schedules.", file=sys.stderr)
    elif arguments.json:
        print(*(to_json(each).decode() for each in found), sep="\n")
    else:
        rows = [["FLOW", "TRIGGER", "CRON", "NEXT", "LAST RUN"], *map(_row, found)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
    return DONE


def _row(each: dict[str, Any]) -> list[str]:
    last = "{date} {state}".format(**each["last"]) if each["last"] else "-"
    return [each["flow"], each["trigger"], each["cron"], each["next"] or each["state"], last]


async def pause_schedules(project: Project, arguments: Namespace) -> int:
    return await _change(project, arguments, schedules.pause, "paused")


async def unpause_schedules(project: Project, arguments: Namespace) -> int:
    return await _change(project, arguments, schedules.unpause, "active")


async def _change(project: Project, arguments: Namespace, change: Change, state: str) -> int:
    def at_present(schedule: Schedule, database: Connection) -> bool:
        """The time is taken inside the transaction, so that the service has not gone past it."""
        return change(database, schedule, timed.now())

    plan = project.find(arguments.flow)
    with closing(Store(project.state_folder)) as store:
        for trigger in _timed(plan, arguments.trigger):
            schedule = Schedule(plan.flow.name, trigger.name)
            changed = await store.write(partial(at_present, schedule))
            print(f"{'/'.join(schedule)} is {'now' if changed else 'already'} {state}.")
    return DONE


async def run_schedule(project: Project, arguments: Namespace) -> int:
    plan = project.find(arguments.flow)
    trigger = _only_schedule(plan, arguments.trigger)
    if isinstance(plan, Plan):
        from .once import context_for, require_lock, run_triggers

        async with context_for(project, plan) as context:
            require_lock(context)
            return await run_triggers(
                project, plan, context, {trigger.name: trigger}, arguments.wait
            )
    async with executing(project) as executor:
        await executor.register(plan)
        unconditional = trigger.model_copy(update={"conditions": []})
        receipt = await _start(executor, plan, unconditional, int(timed.now()), keyed=False)
        assert receipt
        return await attend(executor, receipt.id)


async def _start(
    executor: Executor, graph: Graph, trigger: ScheduleTrigger, instant: int, keyed: bool
) -> Receipt | None:
    """None if a condition does not hold."""
    event = await in_thread(trigger.event, instant, executor.variables_of(graph))
    occasion = trigger.occasion(event)
    run = await in_thread(Starter(executor, graph).run_for, trigger, occasion)
    return await executor.start(run, occasion.key if keyed else None) if run else None


def _range(trigger: Timed, first: date, last: date) -> Iterator[int]:
    """Both ends count, and a date alone is all of its day."""
    start, end = (
        trigger.line.instant(each if isinstance(each, datetime) else datetime.combine(each, edge))
        for each, edge in ((first, time.min), (last, time.max))
    )
    if end < start:
        raise Invalid("--to is before --from")
    end = min(end, timed.now())
    return takewhile(lambda instant: instant <= end, trigger.line.starting(math.ceil(start)))


async def backfill_schedule(project: Project, arguments: Namespace) -> int:
    graph = project.find(arguments.flow)
    trigger = _only_schedule(graph, arguments.trigger)
    if isinstance(graph, Plan):
        raise Invalid("only runs of tasks can be backfilled; make the pipeline a 'pipeline' task")
    instants = [*islice(_range(trigger, arguments.first, arguments.last), MOST_BACKFILLED + 1)]
    if len(instants) > MOST_BACKFILLED:
        raise Invalid(
            f"a backfill takes at most {MOST_BACKFILLED:,} instants; "
            f"end this one at {trigger.line.text(instants[-2])}"
        )
    async with executing(project) as executor:
        variables, keys = executor.variables_of(graph), [*map(trigger.key, instants)]
        known = await executor.store.read(partial(schedules.taken, flow=graph.flow.name, keys=keys))
        done = {each for each in instants if trigger.key(each) in known}
        wanted = (each for each in instants if arguments.again or each not in done)
        due = await in_thread(list, (each for each in wanted if trigger.admits(each, variables)))
        print(f"Instants to run: {len(due):,}. Run before: {len(done):,}.", file=sys.stderr)
        if arguments.dry_run:
            sys.stdout.writelines(f"{trigger.line.text(each)}\n" for each in due)
            return DONE
        await executor.register(graph)
        return await _backfill(executor, graph, trigger, {each: each not in done for each in due})


async def _backfill(
    executor: Executor, graph: Graph, trigger: ScheduleTrigger, due: dict[int, bool]
) -> int:
    """One at a time, so that a live instant waits for one run at most."""
    status, stopping, leaving = DONE, asyncio.Event(), asyncio.Event()

    def interrupt() -> None:
        if not stopping.is_set():
            print("Stopping after this run; interrupt again to leave now.", file=sys.stderr)
        (leaving if stopping.is_set() else stopping).set()

    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, interrupt)
    for instant, is_new in due.items():
        if stopping.is_set():
            return FAILED
        receipt = await _start(executor, graph, trigger, instant, keyed=is_new)
        if receipt is None or receipt.outcome != "stored":
            continue
        if (run := await _ended(executor, receipt.id, leaving)) is None:
            print(f"The run {receipt.id} is left as it is. Repeat this to go on.", file=sys.stderr)
            return FAILED
        line = f"{trigger.line.text(instant)}  {run.id}  {run.state}  {run.error or ''}"
        print(printable(line.rstrip()), flush=True)
        if run.state not in PASSED:
            status = FAILED
        if run.state in trigger.stop_after:
            print("The backfill stops here, as stopAfter says.", file=sys.stderr)
            break
    await executor.settled()
    return status


async def _ended(executor: Executor, id: str, interrupted: asyncio.Event) -> Run | None:
    ending = asyncio.create_task(executor.ended(id))
    waits = [ending, asyncio.create_task(interrupted.wait())]
    done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return ending.result() if ending in done else None
