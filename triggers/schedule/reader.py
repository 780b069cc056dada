"""Sending a schedule's instants, in the service or once from the command line."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from ...engine.contracts import Context, Feed, Reader
from ...engine.messages import Position
from ...engine.threads import in_thread
from ...state import schedules
from . import timed
from .instants import Events, InstantReader, as_messages

if TYPE_CHECKING:
    from . import ScheduleTrigger

AT_ONCE = 200


@asynccontextmanager
async def read_schedule(trigger: "ScheduleTrigger", context: Context) -> AsyncIterator[Reader]:
    if context.once:
        yield _Now(trigger)
        return
    reader = _ScheduleReader(trigger, context)
    async with reader.watch.running():
        yield reader


class _ScheduleReader(InstantReader):
    """Unless runs may overlap, an instant is sent only when the last run has ended. A backlog is
    then no more than a position, and a pause or a time limit applies to all of it."""

    def __init__(self, trigger: "ScheduleTrigger", context: Context) -> None:
        super().__init__(trigger, context)
        self._trigger = trigger

    async def wait_for_turn(self) -> None:
        context, trigger, schedule = self._context, self._trigger, self.watch.schedule
        if trigger.overlaps or not context.starter:
            return
        if not (last := await context.store.read(partial(schedules.last_run, schedule=schedule))):
            return
        context.status.polled(trigger.name, 0)
        state, ended = last.state, last.ended
        if ended is None:
            run = await context.starter.executor.ended(last.id)
            state, ended = run.state, run.ended
        if state in trigger.stop_after and await context.store.write(
            partial(schedules.pause, schedule=schedule, since=ended or timed.now())
        ):
            context.status.log.warning(
                "'%s' is paused, as the run %s ended as %s; go on with: "
                "headrace schedules unpause %s",
                *(trigger.name, last.id, state, schedule.flow),
            )

    def oldest_wanted(self, at: Position) -> int:
        trigger = self._trigger
        if trigger.late_maximum_delay is None:
            return at.offset
        oldest = max(at.offset, math.ceil(timed.now() - trigger.late_maximum_delay))
        if (late := trigger.next_from(at.offset)) is not None and late < oldest:
            self._context.status.warn(
                f"'{trigger.name}' skips what is later than lateMaximumDelay, from "
                f"{trigger.line.text(late)} on",
                topic=f"late {trigger.name}",
            )
        return oldest

    async def take(self, due: Iterator[int], at: Position) -> tuple[Events, Position | None]:
        return await in_thread(self._take, due)

    def _take(self, due: Iterator[int]) -> tuple[Events, Position | None]:
        trigger, events = self._trigger, {}
        for count, instant in enumerate(due, 1):
            if trigger.admits(instant, self._variables):
                events[instant] = trigger.event(instant, self._variables)
            if count == AT_ONCE or (events and not trigger.overlaps):
                return events, Position(instant + 1)
        return events, None


class _Now:
    """One event, on a stream of its own, so that the schedule's position stays where it is."""

    def __init__(self, trigger: "ScheduleTrigger") -> None:
        now = timed.now()
        self._stream, self._offset = f"{trigger.stream}/now", int(now * 1000)
        self._event = trigger.event(int(now), {})

    async def run(self, feed: Feed) -> None:
        start = (await feed.claim({self._stream: Position(self._offset)}))[self._stream]
        if start.offset <= self._offset:
            end, events = Position(self._offset + 1), {self._offset: self._event}
            await feed.send(as_messages(self._stream, start, end, events))

    async def acknowledge(self, feed: Feed) -> None:
        pass
