"""Stand-ins for a pipeline's triggers. Each reads what it is given with the real one's code."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any, cast

from ...config import pretence
from ...config.expressions import as_text, to_json
from ...engine.contracts import Context, Feed, Reader, Trigger
from ...engine.messages import Messages, Position
from ...engine.plan import Plan
from ...engine.sourcing import MANUAL_STREAM
from ...formats.json import JsonDecoder
from ...formats.options import BY_MEDIA_TYPE, ReadOptions, format_of_name
from ...state.inbox import Event
from ...triggers.file import FileTrigger
from .bench import Bench, recast
from .content import content_of
from .events import chosen_trigger, event_of
from .given import GivenMessage, Misfit
from .outcome import Refusal

Work = Callable[[Context, Feed], Awaitable[None]]
AS_JSON = dict.fromkeys(ReadOptions.model_fields)
DETAILS = {
    "kafka": {"change", "key", "topic", "partition", "time", "headers"},
    "mqtt": {"topic"},
    "webhook": {"headers"},
    "file": {"name"},
}


class Feeder(Trigger):
    """It sends once, and ends."""

    work: Any

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Reader]:
        yield _Reader(context, self.work)


class _Reader:
    def __init__(self, context: Context, work: Work) -> None:
        self._context, self._work = context, work

    async def run(self, feed: Feed) -> None:
        await self._work(self._context, feed)

    async def acknowledge(self, feed: Feed) -> None:
        pass


class Feeding:
    def __init__(self, bench: Bench, plan: Plan) -> None:
        self._bench, self._plan, self._sent = bench, plan, bench.given.sent
        self._trigger: Any = chosen_trigger(plan.triggers, bench.given)
        self._kind = _kind_of(self._trigger)
        self._stored: list[int] = []
        """The numbers of the requests that a webhook has taken."""
        self.name = self._trigger.name if self._trigger else MANUAL_STREAM
        self._check()

    def _check(self) -> None:
        given = self._bench.given
        if given.event is not None and not self._plan.source:
            raise Misfit("this pipeline takes records, not an event", "event")
        if self._sent and not self._trigger:
            raise Misfit("the flow has no trigger to take records; give its rows as 'source'")
        for index, message in enumerate(given.messages):
            details = message.model_fields_set - {"value", "text", "file"}
            for key in sorted(details - DETAILS.get(self._kind, set())):
                reason = f"the trigger '{self.name}' has no use for '{key}'"
                raise Misfit(reason, "messages", index, key)
            if message.change and self._trigger.envelope != "debezium":
                raise Misfit("the trigger needs envelope: debezium", "messages", index, "change")
        for index, message in enumerate(self._sent):
            if _is_json(message) and message.value is None and self._kind != "kafka":
                key = "messages" if given.messages else "records"
                raise Misfit("null is a tombstone, which only Kafka has", key, index)

    def stand_in(self) -> Trigger:
        by_kind = {
            "kafka": self._kafka,
            "mqtt": self._mqtt,
            "webhook": self._webhook,
            "file": self._files,
        }
        work = by_kind.get(self._kind, self._plain) if self._sent else self._event
        return Feeder.model_construct(type=self.name, work=work)

    def record_at(self, offset: int) -> int | None:
        """Which of those given a dead letter is about, from 1."""
        if (
            self._plan.source
            or not self._sent
            or (self._kind == "file" and len(self._files_sent) > 1)
        ):
            return None
        return self._stored[offset] if self._kind == "webhook" else offset + 1

    def _content(self, message: GivenMessage) -> bytes | None:
        return content_of(message, self._bench.root, getattr(self._trigger, "encoding", None))

    def _reading(self, is_json: bool) -> Any:
        """Keys and values are JSON, whatever the trigger's format. Its `records` path holds."""
        kept = {"records": self._trigger.records}
        return self._trigger.model_copy(update=AS_JSON | kept) if is_json else self._trigger

    async def _event(self, context: Context, feed: Feed) -> None:
        if self._plan.source:
            event = event_of(self._trigger, self._bench.given, dict(context.variables))
            await self._send(feed, [to_json(event)])

    async def _plain(self, context: Context, feed: Feed) -> None:
        await self._send(feed, [*map(self._content, self._sent)])

    async def _send(self, feed: Feed, records: list[bytes | None]) -> None:
        stream, count = f"given:{self.name}" if self._trigger else MANUAL_STREAM, len(records)
        await feed.claim({stream: Position(0)})
        span = Position(0), Position(count)
        numbers = range(1, count + 1)
        await feed.send(
            Messages(stream, *span, JsonDecoder(), records, range(count), 0, "record ", numbers)
        )

    async def _kafka(self, context: Context, feed: Feed) -> None:
        """A record's offset is its place among all those given."""
        from ...connections.kafka.cluster import Partition
        from ...connections.kafka.decoding import Decoding
        from ...connections.kafka.records import Part

        def traits(item: tuple[int, GivenMessage]) -> tuple[Partition, bool, bool]:
            message = item[1]
            partition = Partition(self._kafka_topic(*item), message.partition)
            return partition, _is_json(message), bool(message.change)

        unregistered = self._trigger.connection.model_copy(update={"schema_registry": None})
        ends: dict[str, int] = {}
        for (partition, is_json, is_change), run in groupby(enumerate(self._sent), traits):
            options = self._reading(is_json or is_change or bool(self._trigger.schema_format))
            changes = {"connection": unregistered, "reader_schema": None}
            if is_change:  # its values are given as they are to be stored
                changes["values_as_sent"] = True
            decoding, stream = Decoding(options.model_copy(update=changes)), f"kafka:{partition}"
            if stream not in ends:
                await feed.claim({stream: Position(0)})
            part = Part(start := ends.get(stream, 0))
            part.add([self._kafka_record(*item) for item in run], keep=True)
            part.end = ends[stream] = part.offsets[-1] + 1
            partitions = 1 + max(each.partition for each in self._sent)
            found = decoding.messages_in(stream, partition, start, part, feed.labels, partitions)
            async for messages in found:
                await feed.send(messages)
            await feed.drain()  # or the engine may bring each topic's records together

    def _kafka_topic(self, index: int, message: GivenMessage) -> str:
        trigger = self._trigger
        if (topic := message.topic or next(iter(trigger.topic), None)) is None:
            raise Misfit("the trigger has a pattern, so give 'messages', each with its 'topic'")
        if not re.match(trigger.topic_pattern, topic):
            reason = f"the trigger '{self.name}' does not read the topic '{topic}'"
            raise Misfit(reason, "messages", index, "topic")
        return str(topic)

    def _kafka_record(self, offset: int, message: GivenMessage) -> SimpleNamespace:
        return SimpleNamespace(
            offset=offset,
            key=None if message.key is None else as_text(message.key).encode(),
            value=self._content(message),
            timestamp=round((message.time or pretence.now()).timestamp() * 1000),
            headers=[(name, value.encode()) for name, value in message.headers.items()],
        )

    async def _mqtt(self, context: Context, feed: Feed) -> None:
        from ...connections.mqtt.packets import Message
        from ...triggers.mqtt import events

        def event(message: GivenMessage) -> Event:
            topic = message.topic or re.sub("[+#]", "sample", self._trigger.topic[0])
            return events.event_of(Message(1, 1, False, topic.encode(), self._content(message)), 0)

        stream, start = f"mqtt:{self.name}", 0
        await feed.claim({stream: Position(0)})
        for is_json, run in groupby(self._sent, _is_json):
            lot = [*map(event, run)]
            for messages in events.as_records(self._reading(is_json), stream, start, lot):
                await feed.send(messages)
            start += len(lot)

    async def _webhook(self, context: Context, feed: Feed) -> None:
        from multidict import CIMultiDict

        from ...triggers.webhook.body import Refused
        from ...triggers.webhook.intake import STORED, Intake

        trigger = self._reading(all(map(_is_json, self._sent)))
        intake = Intake(trigger, context)
        for number, message in enumerate(self._sent, 1):
            headers = CIMultiDict(message.headers)
            headers.setdefault("Content-Type", _media_type(message))
            request = cast(Any, SimpleNamespace(headers=headers))
            try:
                answer = await intake.take(trigger, request, self._content(message) or b"")
            except Refused as refusal:
                self._bench.outcome.refused.append(Refusal(number, refusal.status, refusal.reason))
            else:
                self._stored += [number] * (answer.body == STORED)
        async with trigger.open(context) as reader:
            await reader.run(feed)

    @property
    def _files_sent(self) -> list[GivenMessage]:
        """`records` make one file: of JSON, unless all are text."""
        if not (records := self._bench.given.records):
            return self._sent
        if all(isinstance(each, str) for each in records):
            return [GivenMessage(text="".join(f"{each}\n" for each in records))]
        return [GivenMessage(value=records)]

    async def _files(self, context: Context, feed: Feed) -> None:
        """One after another, each as the only one in a folder."""
        (folder := self._bench.folder / "incoming").mkdir()
        for number, message in enumerate(self._files_sent, 1):
            path = folder / self._file_name(number, message)
            reading = {}
            if isinstance(message.value, list):
                lines = (as_text(each) for each in message.value)
                path.write_text("".join(f"{each}\n" for each in lines), encoding="utf-8")
                reading = AS_JSON | {"format": "jsonl"}
            else:
                path.write_bytes(self._content(message) or b"")
                reading = AS_JSON | {"format": "json"} if _is_json(message) else {}
                reading |= {"records": self._trigger.records}
            os.utime(path, (number, number))
            here = {"path": "*", "connection": None, "ready": "renamed", "after": "keep"}
            trigger = recast(self._trigger, FileTrigger, **here, **reading, move_to=None)
            async with trigger.open(replace(context, root=folder)) as reader:
                await reader.run(feed)
                await feed.drain()
            path.unlink()

    def _file_name(self, number: int, message: GivenMessage) -> str:
        if message.name or message.file:
            return message.name or PurePosixPath(message.file or "").name
        pattern = PurePosixPath(self._trigger.path).name
        name = re.sub(r"\*+|\?|\[.*?\]", f"sample{number if number > 1 else ''}", pattern)
        return re.sub(r"\.(gz|zstd?|zip)$", "", name)


def _kind_of(trigger: Trigger | None) -> str:
    """By its package, so that no trigger is imported which the flow does not use."""
    packages = (each.__module__ for each in type(trigger).__mro__)
    return next((k for p in packages for k in DETAILS if p == f"headrace.triggers.{k}"), "")


def _is_json(message: GivenMessage) -> bool:
    return "value" in message.model_fields_set


def _media_type(message: GivenMessage) -> str:
    """Without one, the webhook goes by its `format` and the content."""
    kind = "json" if _is_json(message) else format_of_name(message.file or "")
    return next((media for media, each in BY_MEDIA_TYPE.items() if each == kind), "")
