"""The intake, and the reading of its inbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from ...engine.contracts import Context, Feed, Reader
from ...engine.inbox_reader import inbox_of, read_inbox
from ...engine.persistence import persist
from . import QUEUE_PREFIX, MqttTrigger
from .events import as_records, as_runs
from .intake import Intake


@asynccontextmanager
async def open_reader(trigger: MqttTrigger, context: Context) -> AsyncIterator[Reader]:
    flow, intake = context.flow, Intake(trigger, context)
    queue = trigger.queue_in(flow)
    if sum(isinstance(each, MqttTrigger) for each in flow.triggers) == 1:
        await inbox_of(context, queue).adopt(QUEUE_PREFIX)  # left under an earlier client id
    unpack = as_runs if flow.tasks else partial(as_records, trigger)
    async with read_inbox(context, trigger.name, queue, unpack) as reader:
        if context.once:
            yield _Once(intake, reader)
            return
        # Outside the pipeline, so that it goes on while a sink is down.
        serving = asyncio.create_task(
            persist(context, asyncio.Event(), 0, intake.part, intake.serve)
        )
        try:
            yield reader
        finally:
            serving.cancel()
            await asyncio.wait([serving])


class _Once:
    """Fills the inbox and empties it in turn, until the broker has no more."""

    def __init__(self, intake: Intake, reader: Reader) -> None:
        self._intake, self._reader = intake, reader

    async def run(self, feed: Feed) -> None:
        while True:
            done = await self._intake.catch_up()
            await self._reader.run(feed)
            if done:
                return
            await feed.drain()
            await self._reader.acknowledge(feed)

    async def acknowledge(self, feed: Feed) -> None:
        await self._reader.acknowledge(feed)
