"""Running the instants of stored backfills."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from ..config.errors import Failure, HeadraceError
from ..engine.runs.executor import Executor
from ..engine.runs.graph import Graph
from ..engine.runs.starter import Starter
from ..engine.threads import in_thread
from ..state import backfills
from ..state.runs import NewRun
from ..state.schedules import Schedule
from ..triggers.schedule import ScheduleTrigger

RETRY_SECONDS = 10

log = logging.getLogger("headrace")


def run_at(
    executor: Executor, graph: Graph, trigger: ScheduleTrigger, instant: int, keyed: bool
) -> NewRun | None:
    """None if a condition does not hold. It blocks."""
    occasion = trigger.occasion(trigger.event(instant, executor.variables_of(graph)))
    run = Starter(executor, graph).run_for(trigger, occasion)
    return NewRun.of(run, occasion.key if keyed else None) if run else None


async def carry_out(executor: Executor, schedule: Schedule) -> None:
    """One run at a time, so that a live instant waits for one at most. Each uses the flow as it
    then is."""
    store = executor.store
    while step := await store.read(partial(backfills.next_step, schedule=schedule)):
        graph = await executor.current(schedule.flow)
        trigger = _enabled(graph, schedule.trigger)
        if trigger is None:
            await store.write(partial(backfills.stop, schedule=schedule))
        if step.run:
            executor.take(schedule.flow)
            with suppress(Failure):  # it is no longer kept
                await executor.ended(step.run)
            finish = partial(backfills.finish, schedule=schedule, run=step.run)
            await store.write(partial(finish, stop_after=trigger.stop_after if trigger else ()))
        elif trigger:
            run = await in_thread(run_at, executor, graph, trigger, step.instant, step.keyed)
            await store.write(partial(backfills.start, schedule=schedule, step=step, run=run))


def _enabled(graph: Graph, name: str) -> ScheduleTrigger | None:
    found = next((each for each in graph.triggers if each.name == name), None)
    return found if isinstance(found, ScheduleTrigger) and not graph.flow.disabled else None


class Backfiller:
    """The service goes on with every backfill, whoever asked for it and whenever."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._tasks: dict[Schedule, asyncio.Task[None]] = {}

    async def look(self) -> None:
        for schedule in await self._executor.store.read(backfills.going):
            if schedule not in self._tasks and self._executor.flows.is_loaded(schedule.flow):
                self._tasks[schedule] = asyncio.create_task(self._follow(schedule))

    async def _follow(self, schedule: Schedule) -> None:
        try:
            await carry_out(self._executor, schedule)
        except HeadraceError as error:
            what = f"the backfill of '{schedule.trigger}' waits: {error}"
            log.error(what, extra={"flow": schedule.flow})
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._tasks[schedule]

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
