"""The `webhook` trigger."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, Self

import orjson
from pydantic import Field, model_validator

from ...config.model import Duration, Model, Size, Texts, refuse
from ...config.secrets import conceal
from ...config.types import TEXT
from ...engine.contracts import Context, Endpoint, Reader, Trigger
from ...engine.inbox_reader import inbox_of, read_inbox
from ...engine.messages import Decoder, Extra, Messages, Position
from ...formats.json import JsonDecoder
from ...formats.options import ReadOptions
from ...formats.reader import read_document, unpack
from ...state.inbox import Event
from .signature import Signature

QUEUE = "webhook"
OBJECT, FORM = "object", "form"
"""Inbox formats beside the reader's own: one JSON object, and one made from a form."""


class IdempotencyRule(Model):
    """`idempotency:` says what identifies a request, so that a repeat of it is stored once."""

    header: str | None = None
    """By default the delivery id of the signature's scheme, or else `Idempotency-Key`."""
    field: str | None = None
    """A field of a JSON object or a form, in place of a header."""
    window: Duration = 7 * 86400
    """How long keys are remembered."""


class WebhookTrigger(Trigger, ReadOptions):
    """Takes `POST /hooks/<flow>`, and answers 202 once the request is on disk."""

    takes_requests = True

    key: Texts = Field([], repr=False)
    """The bearer token. List two while you rotate them."""
    signature: Signature | None = None
    """An HMAC of the body. With `key` as well, either will do."""
    public: bool = False
    """Take requests from anyone. A webhook with neither key nor signature has to say so."""
    metadata: dict[str, str] = {}
    """Fields to add, each from `header.<name>`."""
    idempotency: IdempotencyRule | None = None
    """What identifies a request."""
    max_body_size: Size = 16 << 20
    """As sent, and after gzip."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.public == bool(self.key or self.signature):
            refuse("give the webhook a key or a signature, or else say public: true")
        if not all(map(conceal, self.key)):
            refuse("the key is empty", "key")
        for name, selector in self.metadata.items():
            if not selector.startswith("header."):
                refuse(f"{name}: expected header.<name>, as in header.X-Event", "metadata", name)
            if selector.lower() == "header.authorization":
                refuse("this header holds the key, which must not be stored", "metadata", name)
        return self

    @property
    def caveat(self) -> str:
        return (
            f"a request that is sent to '{self.name}' twice is stored twice, "
            "unless it has an idempotency key"
        )

    def endpoint(self, context: Context) -> Endpoint:
        from .intake import Intake

        return Intake(self, context).handle

    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        return read_inbox(context, self.name, QUEUE, self._unpack)

    async def rewind(
        self, context: Context, streams: Collection[str], to: str
    ) -> dict[str, Position]:
        kept = await inbox_of(context, QUEUE).streams()
        if not (to.isdecimal() or to in ("earliest", "latest")):
            return {}
        offset = int(to) if to.isdecimal() else 0 if to == "earliest" else sys.maxsize
        # Never past the end, where it would skip requests that have yet to arrive.
        return {each.name: Position(min(max(offset, each.oldest), each.next)) for each in kept}

    def _unpack(self, stream: str, start: int, events: Sequence[Event]) -> Iterator[Messages]:
        headers = [orjson.loads(each.metadata or b"{}") for each in events] if self.metadata else []
        documents = Messages(
            stream,
            Position(start),
            Position(start + len(events)),
            JsonDecoder(),
            [each.body for each in events],
            range(start, start + len(events)),
            sum(len(each.body) for each in events),
            f"{self.name} request ",
            extras={
                name: Extra(
                    TEXT,
                    [each[name].encode("latin-1") if name in each else None for each in headers],
                )
                for name in self.metadata
            },
            arrived=events[0].received,
        )
        if all(each.format == OBJECT for each in events):
            return iter([documents])
        return unpack(documents, partial(self._split, events), "json")

    def _split(
        self, events: Sequence[Event], index: int, body: bytes
    ) -> tuple[Decoder, list[bytes]]:
        kind: Any = events[index].format
        if kind in (OBJECT, FORM):
            return JsonDecoder(untyped=kind == FORM), [body]
        return read_document(body, kind, self)
