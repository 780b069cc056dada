"""`headrace run`: one flow, until what is waiting has been committed."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from typing import Any

from ..config.errors import Halt
from ..config.inputs import default_inputs, resolve_inputs
from ..engine.contracts import Context, Trigger
from ..engine.plan import Plan
from ..engine.reporting import Reporter
from ..engine.runner import Runner
from ..engine.status import Status
from ..state.letters import REPLAY_QUEUE
from ..state.store import Store
from ..triggers.manual import ManualTrigger
from ..triggers.replay import ReplayTrigger
from .project import Loaded, Project

DONE, FAILED, DEAD_LETTERS = 0, 1, 3
PROGRESS_SECONDS = 2


@asynccontextmanager
async def context_for(
    project: Project, plan: Loaded, inputs: Mapping[str, Any] | None = None
) -> AsyncIterator[Context]:
    variables = {"inputs": default_inputs(plan.flow.inputs) if inputs is None else inputs}
    with closing(Store(project.state_folder)) as store:
        await store.read(lambda _: None)
        status = Status(plan.flow.name)
        yield Context(
            plan.flow, project.root, project.settings, store, status, once=True, variables=variables
        )
        await Reporter(store).store_events([status])


def require_lock(context: Context) -> None:
    if not context.store.lock(context.flow.name):
        raise Halt(
            f"the flow '{context.flow.name}' is running; "
            "stop it first, or set disabled: true in its file"
        )


async def run_flow(project: Project, plan: Plan, given: Mapping[str, str], patience: float) -> int:
    inputs = resolve_inputs(plan.flow.inputs, given, {})
    async with context_for(project, plan, inputs) as context:
        require_lock(context)
        triggers = {each.name: each for each in plan.triggers} or {"run": ManualTrigger(type="run")}
        return await run_triggers(project, plan, context, triggers, patience)


async def run_triggers(
    project: Project, plan: Plan, context: Context, triggers: Mapping[str, Trigger], patience: float
) -> int:
    stopping, status, started = asyncio.Event(), context.status, time.monotonic()
    triggers = {**triggers, REPLAY_QUEUE: ReplayTrigger(type=REPLAY_QUEUE)}
    running = asyncio.create_task(
        Runner(plan, context, triggers, project.owners(plan), stopping, patience).run()
    )

    def interrupt() -> None:
        if stopping.is_set():
            running.cancel()
        status.log.warning("stopping after what has been read; interrupt again to stop now")
        stopping.set()

    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, interrupt)
    while not (await asyncio.wait([running], timeout=PROGRESS_SECONDS))[0]:
        _log_progress(status, time.monotonic() - started)
    for sink, tally in status.totals.items():
        print(
            f"{plan.flow.name} -> {sink}: {tally.read:,} read, {tally.written:,} written, "
            f"{tally.filtered:,} filtered, {tally.dead:,} dead, "
            f"in {time.monotonic() - started:.1f} s"
        )
    if running.cancelled():
        return FAILED
    running.result()
    if stopping.is_set():
        return FAILED
    if status.problems or any(tally.dead for tally in status.totals.values()):
        print(f"See why with: headrace dead-letters list {plan.flow.name}", file=sys.stderr)
        return DEAD_LETTERS
    return DONE


def _log_progress(status: Status, seconds: float) -> None:
    read = min((tally.read for tally in status.totals.values()), default=0)
    lags = "".join(f", {lag:,} waiting at {name}" for name, lag in status.lags.items() if lag)
    status.log.info(f"{read:,} records committed, {read / seconds:,.0f} a second{lags}")
