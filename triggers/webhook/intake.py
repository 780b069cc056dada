"""A pipeline's webhook: whether a request can be read, and storing it in the inbox."""

import time

import orjson
from aiohttp import web

from ...config.errors import HeadraceError
from ...engine import tracing
from ...engine.contracts import Context
from ...engine.inbox_reader import inbox_of
from ...engine.threads import in_thread
from ...formats.options import is_packed
from ...state.inbox import Event, InboxFull
from . import FORM, OBJECT, QUEUE, SENDER, WebhookTrigger
from .body import Refused, as_sent, examine, media_type_of
from .gate import INLINE_BYTES, RETRY, Gate
from .identity import Identity, conflict

STORED, DUPLICATE = b'{"stored":true}', b'{"stored":true,"duplicate":true}'


class Intake(Gate):
    def __init__(self, trigger: WebhookTrigger, context: Context) -> None:
        super().__init__([trigger], context)
        self._trigger, self._identity = trigger, Identity(trigger)
        self._inbox = inbox_of(context, QUEUE)
        self._inbox.limit = context.settings.inbox_size

    async def take(
        self, trigger: WebhookTrigger, request: web.BaseRequest, body: bytes
    ) -> web.Response:
        if len(body) <= INLINE_BYTES and not is_packed(body):
            kind, body = examine(trigger, body, media_type_of(request.headers))
        else:
            kind, body = await in_thread(examine, trigger, body, media_type_of(request.headers))
        event = Event(time.time(), kind, self._metadata(request), body)
        once = self._identity.of(request, body, body if kind in (OBJECT, FORM) else None)
        try:
            receipt = await self._inbox.add(event, once)
        except InboxFull:
            raise Refused(
                429,
                "the inbox is full: the flow is paused, or a sink is slow or down; try again",
                RETRY,
            ) from None
        except HeadraceError as error:
            raise self.not_stored(error) from None
        if receipt == "conflict":
            raise conflict()
        answer = STORED if receipt == "stored" else DUPLICATE
        return web.Response(status=202, body=answer, content_type="application/json")

    def _metadata(self, request: web.BaseRequest) -> bytes | None:
        found = {}
        if tracing.exporter and (
            sender := tracing.SpanId.parse(request.headers.get(tracing.HEADER))
        ):
            found[SENDER] = str(sender)
        for name, selector in self._trigger.metadata.items():
            if values := request.headers.getall(selector.removeprefix("header."), None):
                found[name] = as_sent(", ".join(values)).decode("latin-1")
        return orjson.dumps(found) if found else None
