"""The `mqtt` trigger."""

import hashlib
import re
from collections.abc import Collection, Iterable
from contextlib import AbstractAsyncContextManager
from itertools import takewhile
from typing import Self

from pydantic import model_validator

from ...config.flow import Flow
from ...config.model import Duration, Model, refuse
from ...connections.mqtt.options import Serde, SessionOptions
from ...engine.contracts import Context, Occasion, Reader, Trigger
from ...engine.inbox_reader import rewind_inbox
from ...engine.messages import Messages, Position
from ...formats.options import ReadOptions
from ...state.files import Files

QUEUE_PREFIX = "mqtt-"
SELECTOR = re.compile(r"qos|retain|topic(\.[1-9][0-9]{0,4})?")


class MessageId(Model):
    """`idempotency:` says what identifies an MQTT message, so that a repeat is stored once."""

    field: str
    """A field of the payload, which is a JSON object. Each topic has ids of its own."""
    window: Duration = 7 * 86400
    """How long ids are remembered."""


class MqttTrigger(Trigger, SessionOptions, ReadOptions):
    """Subscribes to MQTT topics, and acknowledges each message once it is on disk."""

    metadata: dict[str, str] = {}
    """Fields to add, each from `topic`, `topic.<level>` (the first is 1), `qos` or `retain`."""
    idempotency: MessageId | None = None
    """What identifies a message."""
    serde_type: Serde = "JSON"
    """In a flow of tasks: how `trigger.payload` is read."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, selector in self.metadata.items():
            if not SELECTOR.fullmatch(selector):
                expected = "expected topic, a level of it such as topic.1, qos or retain"
                refuse(f"{name}: {expected}", "metadata", name)
        if self.idempotency and (self.format not in (None, "json") or self.encoding):
            refuse("an id is a field of a JSON object in UTF-8", "idempotency")
        return self

    def id_in(self, flow: Flow) -> str:
        return self.client_id or f"headrace-{flow.name}-{self.id or 'mqtt'}"

    def queue_in(self, flow: Flow) -> str:
        return QUEUE_PREFIX + hashlib.sha256(self.id_in(flow).encode()).hexdigest()[:8]

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        if flow.tasks and (key := self._first_given(*ReadOptions.model_fields, "metadata")):
            hint = "a run gets the whole message, as serdeType reads it"
            return key, f"'{key}' is for a flow that has 'pipeline'; {hint}"
        if flow.pipeline and (key := self._first_given("serde_type")):
            return key, f"'{key}' is for a flow that has 'tasks'; use format"
        for other in takewhile(lambda each: each is not self, flow.triggers):
            if isinstance(other, MqttTrigger) and other.id_in(flow) == self.id_in(flow):
                return "clientId", f"the trigger '{other.name}' has the same client id"
        return super().objection(flow)

    @property
    def caveat(self) -> str:
        name = self.id or "mqtt"
        if not self.qos:
            return f"'{name}' takes a message at most once, and misses those sent while it is away"
        if self.idempotency:
            return (
                f"'{name}' takes a message exactly once if it has the field "
                f"'{self.idempotency.field}' and is published with QoS 1 or 2"
            )
        return (
            f"'{name}' takes a message at least once if it is published with QoS 1 or 2; "
            "for exactly once, name its id under idempotency"
        )

    def occasions(self, messages: Messages, files: Files) -> Iterable[Occasion]:
        from .events import occasion_of

        return [occasion_of(event, self.serde_type) for event in messages.records]

    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        from .reader import open_reader

        return open_reader(self, context)

    async def rewind(
        self, context: Context, streams: Collection[str], to: str
    ) -> dict[str, Position]:
        return await rewind_inbox(context, self.queue_in(context.flow), to)
