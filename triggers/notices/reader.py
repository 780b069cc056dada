"""The project's notices as a stream. Its offsets are their ids."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from ...config.flow import Flow
from ...config.model import Texts
from ...engine.contracts import Context, Feed, Occasion, Reader, Trigger, Watched
from ...engine.messages import Messages, Position
from ...engine.threads import in_thread
from ...formats.json import JsonDecoder
from ...state import notices
from ...state.notices import Interest, Notice

if TYPE_CHECKING:
    from ...state.files import Files

POLL_SECONDS = 0.2
AT_ONCE = 1000
PASS_SECONDS = 10
"""How often the position is stored while no notice is of interest."""

Events = dict[int, dict[str, Any]]


class NoticeTrigger(Trigger):
    flow: Texts = []
    """Only these flows, by name. The default is all. The flow itself never counts."""

    @property
    @abstractmethod
    def topics(self) -> Iterable[str]: ...

    @abstractmethod
    def events(self, found: dict[int, Notice], mark: str, context: Context) -> tuple[Events, str]:
        """What runs see as `trigger`, and the mark after them. It runs in a thread."""

    @property
    def watched(self) -> list[Watched]:
        return [Watched(name) for name in self.flow]

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        if flow.pipeline:
            return "type", "this trigger needs a flow that has 'tasks'; one can be a pipeline"
        if flow.name in self.flow:
            return "flow", "a flow cannot start itself"
        return super().objection(flow)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Reader]:
        yield _NoticeReader(self, context)

    def occasions(self, messages: Messages, files: "Files") -> Iterable[Occasion]:
        for event in map(dict, messages.records):
            depth, refusal = event.pop("depth", 0) + 1, event.pop("refusal", None)
            yield Occasion(event, key=event.pop("key", None), refusal=refusal, depth=depth)


class _NoticeReader:
    def __init__(self, trigger: NoticeTrigger, context: Context) -> None:
        self._trigger, self._context = trigger, context
        self._interest = Interest([*trigger.topics], trigger.flow, context.flow.name)

    async def run(self, feed: Feed) -> None:
        trigger, context, store = self._trigger, self._context, self._context.store
        stream = notices.STREAM + trigger.name
        first = await store.read(partial(notices.first_since, time=context.status.created))
        at = (await feed.claim({stream: Position(first)}))[stream]
        seen, stored = at.offset, time.monotonic()
        while True:
            read = partial(notices.read, start=seen, span=AT_ONCE, interest=self._interest)
            found, end = await store.read(read)
            events: Events = {}
            mark = at.mark
            if found:
                events, mark = await in_thread(trigger.events, found, mark, context)
            overdue = end > at.offset and time.monotonic() - stored > PASS_SECONDS
            if events or mark != at.mark or overdue:
                span = stream, at, Position(end, mark), JsonDecoder()
                await feed.send(Messages(*span, [*events.values()], [*events], 0, "notice "))
                at, stored = Position(end, mark), time.monotonic()
            context.status.polled(trigger.name, 0)
            if end - seen < AT_ONCE:
                await asyncio.sleep(POLL_SECONDS)
            seen = end

    async def acknowledge(self, feed: Feed) -> None:
        pass
