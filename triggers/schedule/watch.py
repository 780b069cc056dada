"""Following the clock, and deciding which instants were missed.

It goes on while the flow is blocked or failing, and stores what it has seen. So an instant that
came while the service was up is owed until it has run, whatever `catchUp` says.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...config.errors import HeadraceError
from ...engine.contracts import Context
from ...engine.threads import in_thread
from ...state import schedules
from ...state.schedules import Pause, Schedule, Seen
from . import timed
from .timed import Timed

TICK_SECONDS = 1.0
"""Sleeps are short, since timers notice neither a change of the clock nor a suspension."""
GRACE_SECONDS = 60
"""A shorter gap between two looks at the clock is no downtime, and the latest instant is not
missed until it is this old."""


class Watch:
    def __init__(self, trigger: Timed, context: Context) -> None:
        self._trigger, self._store, self._status = trigger, context.store, context.status
        self.schedule = Schedule(context.flow.name, trigger.name)
        starter = context.starter
        self.variables = starter.executor.variables_of(starter.graph) if starter else {}
        """For conditions."""
        self.first = 0
        """Where a stream with no position starts."""
        self.until = 0
        """The instants below this have come. It is 0 before the first look."""
        self.resumed = timed.now()
        """When the last downtime ended."""
        self.moved = asyncio.Event()
        self._next: int | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()

    async def _run(self) -> None:
        part, looked, was_down = f"clock of {self._trigger.name}", timed.now(), True
        while True:
            now = timed.now()
            was_down, looked = was_down or now - looked > GRACE_SECONDS, now
            try:
                if was_down:
                    await self._resume(now)
                    was_down = False
                elif self._next is not None and self._next <= now:
                    await self._advance(int(now) + 1, None)
                self._check_clock(now)
                self._status.recover(part)
            except HeadraceError as error:
                self._status.degrade(part, str(error))
            left = (self._next or 0) - timed.now()
            await asyncio.sleep(min(TICK_SECONDS, left if left > 0 else TICK_SECONDS / 10))

    def _check_clock(self, now: float) -> None:
        """Going back with the clock would run instants twice."""
        if now < self.until - GRACE_SECONDS:
            raise HeadraceError(
                f"the clock has gone back, so '{self._trigger.name}' waits until "
                f"{self._trigger.line.text(self.until)}. If the clock is right now, stop the "
                f"service and run: headrace positions reset {self.schedule.flow} "
                f"--stream {self._trigger.name}"
            )

    async def _resume(self, now: float) -> None:
        trigger, end = self._trigger, int(now) + 1
        seen = await self._store.read(lambda database: schedules.watched(database, self.schedule))
        missed: Pause | None
        if seen and seen.line != trigger.line.identity:
            first, missed = end, Pause(0, end)  # the past was not this line's
        else:
            first = seen.until if seen else min(trigger.earliest or end, end)
            # With nothing seen, the state may be new while a sink holds an old position.
            since, kept = seen.until if seen else 0, await in_thread(self._first_kept, now)
            missed = Pause(since, kept) if kept > since else None
            if seen and (lost := trigger.next_from(first)) is not None and lost < kept:
                self._status.log.warning(
                    "'%s' missed its instants from %s to before %s",
                    *(trigger.name, trigger.line.text(lost), trigger.line.text(kept)),
                )
        self.first, self.resumed = self.first or first, now
        await self._advance(max(end, seen.until if seen else 0), missed)

    def _first_kept(self, now: float) -> int:
        """After downtime, the instants below this are left out."""
        end, rule = int(now) + 1, self._trigger.catches_up
        if rule == "all":
            return 0
        last = self._trigger.nearest(self._trigger.line.preceding(end), self.variables)
        return last if last and (rule == "last" or now - last <= GRACE_SECONDS) else end

    async def _advance(self, until: int, missed: Pause | None) -> None:
        seen = Seen(self._trigger.line.identity, until)
        await self._store.write(lambda db: schedules.watch(db, self.schedule, seen, missed))
        self.until, self._next = until, self._trigger.next_from(until)
        self.moved.set()
