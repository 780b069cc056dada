"""Running a pipeline until what is waiting has been committed, as `headrace run` does."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from ..config.errors import Halt, Invalid
from ..config.inputs import default_inputs, resolve_inputs
from ..engine.contracts import Context, Trigger
from ..engine.plan import Plan
from ..engine.reporting import Reporter
from ..engine.runner import Runner
from ..engine.status import Status, Tally
from ..state import paused
from ..state.letters import REPLAY_QUEUE
from ..state.store import Store
from ..triggers.manual import ManualTrigger
from ..triggers.replay import ReplayTrigger
from .project import Loaded, Project

DONE, FAILED, DEAD_LETTERS = 0, 1, 3
PROGRESS_SECONDS = 2
BY_HAND = {"run": ManualTrigger(type="run")}
REPLAYS = {REPLAY_QUEUE: ReplayTrigger(type=REPLAY_QUEUE)}


def context_once(
    project: Project,
    plan: Loaded,
    store: Store,
    status: Status,
    inputs: Mapping[str, Any] | None = None,
) -> Context:
    variables = {"inputs": default_inputs(plan.flow.inputs) if inputs is None else inputs}
    return Context(
        plan.flow, project.root, project.settings, store, status, once=True, variables=variables
    )


@asynccontextmanager
async def context_for(
    project: Project, plan: Loaded, inputs: Mapping[str, Any] | None = None
) -> AsyncIterator[Context]:
    with closing(Store(project.state_folder)) as store:
        await store.read(lambda _: None)
        status = Status(plan.flow.name)
        yield context_once(project, plan, store, status, inputs)
        await Reporter(store).store_events([status])


def require_lock(context: Context) -> None:
    take_lock(context.store, context.flow.name)


def take_lock(store: Store, flow: str) -> None:
    if not store.lock(flow):
        raise Halt(
            f"the flow '{flow}' is running; stop it first, or have the service do this, "
            "with --server"
        )


async def run_flow(project: Project, plan: Plan, given: Mapping[str, str], patience: float) -> int:
    inputs = resolve_inputs(plan.flow.inputs, given, {})
    async with context_for(project, plan, inputs) as context:
        name = plan.flow.name
        if await context.store.read(partial(paused.since, flow=name)):
            raise Invalid(f"the flow '{name}' is paused; go on with: headrace flows unpause {name}")
        require_lock(context)
        triggers = {each.name: each for each in plan.triggers} or BY_HAND
        return await run_triggers(project, plan, context, triggers, patience)


async def run_triggers(
    project: Project, plan: Plan, context: Context, triggers: Mapping[str, Trigger], patience: float
) -> int:
    status, started, owners = context.status, time.monotonic(), project.owners(plan)
    runner = Runner(plan, context, {**triggers, **REPLAYS}, owners, asyncio.Event(), patience)
    try:
        if not await attend(runner):
            return FAILED
    finally:
        print_totals(plan.flow.name, status.totals, time.monotonic() - started)
    if status.problems or any(tally.dead for tally in status.totals.values()):
        return point_to_letters(plan.flow.name)
    return DONE


async def attend(runner: Runner) -> bool:
    """Run it in a command, which logs progress and heeds signals. False if one interrupted it."""
    stopping, status, started = runner.stopping, runner.context.status, time.monotonic()
    running = asyncio.create_task(runner.run())

    def interrupt() -> None:
        if stopping.is_set():
            running.cancel()
        status.log.warning("stopping after what has been read; interrupt again to stop now")
        stopping.set()

    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, interrupt)
    while not (await asyncio.wait([running], timeout=PROGRESS_SECONDS))[0]:
        _log_progress(status, time.monotonic() - started)
    if not running.cancelled():
        running.result()
    return not stopping.is_set()


def print_totals(flow: str, totals: Mapping[str, Tally], seconds: float) -> None:
    for sink, tally in totals.items():
        print(
            f"{flow} -> {sink}: {tally.read:,} read, {tally.written:,} written, "
            f"{tally.filtered:,} filtered, {tally.dead:,} dead, in {seconds:.1f} s"
        )


def point_to_letters(flow: str) -> int:
    print(f"See why with: headrace dead-letters list {flow}", file=sys.stderr)
    return DEAD_LETTERS


def _log_progress(status: Status, seconds: float) -> None:
    read = min((tally.read for tally in status.totals.values()), default=0)
    lags = "".join(f", {lag:,} waiting at {name}" for name, lag in status.lags.items() if lag)
    status.log.info(f"{read:,} records committed, {read / seconds:,.0f} a second{lags}")
