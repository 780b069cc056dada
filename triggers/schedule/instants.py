"""A cron line as a stream. Its offsets are instants, in seconds since 1970."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ...config.expressions import to_json
from ...engine.contracts import Context, Feed
from ...engine.messages import Messages, Position
from ...formats.json import JsonDecoder
from ...state import schedules
from ...state.schedules import Pause
from . import watch
from .timed import Timed

Events = dict[int, dict[str, Any]]
"""By instant."""


class InstantReader(ABC):
    def __init__(self, trigger: Timed, context: Context) -> None:
        self.watch = watch.Watch(trigger, context)
        self._timed, self._context = trigger, context
        self._variables = self.watch.variables

    @abstractmethod
    async def take(self, due: Iterator[int], at: Position) -> tuple[Events, Position | None]:
        """The events of the first few instants, and the position after them. None is for all."""

    async def wait_for_turn(self) -> None:
        """Before the first event, and after each sending."""
        return

    def oldest_wanted(self, at: Position) -> int:
        return at.offset

    async def run(self, feed: Feed) -> None:
        store, stream, schedule = self._context.store, self._timed.stream, self.watch.schedule
        while not self.watch.until:
            await self.watch.moved.wait()
        reached = [own[stream] for own in feed.positions().values() if stream in own]
        at = (await feed.claim({stream: min(reached, default=Position(self.watch.first))}))[stream]
        await store.write(partial(schedules.forget_missed, schedule=schedule, position=at.offset))
        await self.wait_for_turn()
        while True:
            self.watch.moved.clear()
            if (until := self.watch.until) > at.offset:
                pauses = await store.read(
                    partial(schedules.pauses, schedule=schedule, after=at.offset)
                )
                if all(each.until for each in pauses):
                    events, end = await self.take(self._due(at, until, pauses), at)
                    end = end or Position(until, at.mark)
                    await feed.send(as_messages(stream, at, end, events))
                    await feed.drain()
                    self._context.status.polled(self._timed.name, 0)
                    at = end
                    if events:
                        await self.wait_for_turn()
                    continue
            self._context.status.polled(self._timed.name, 0)
            with suppress(TimeoutError):
                async with asyncio.timeout(watch.TICK_SECONDS):
                    await self.watch.moved.wait()

    def _due(self, at: Position, until: int, pauses: Sequence[Pause]) -> Iterator[int]:
        first = self.oldest_wanted(at)
        for since, resumed in (*pauses, Pause(until, until)):
            for instant in self._timed.instants(first):
                if instant >= min(since, until):
                    break
                yield instant
            first = max(first, math.ceil(resumed or until))

    async def acknowledge(self, feed: Feed) -> None:
        return


def as_messages(stream: str, start: Position, end: Position, events: Events) -> Messages:
    records = [to_json(each) for each in events.values()]
    size = sum(map(len, records))
    return Messages(stream, start, end, JsonDecoder(), records, [*events], size, "instant ")
