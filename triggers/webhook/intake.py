"""Answering a webhook request: who sent it, whether it can be read, and storing it."""

import asyncio
import hashlib
import hmac
import time

import orjson
from aiohttp import web

from ...config.errors import HeadraceError
from ...engine import metrics
from ...engine.contracts import Context
from ...engine.inbox_reader import inbox_of
from ...engine.threads import in_thread
from ...formats.json import as_object
from ...state.inbox import Event, Idempotency, InboxFull
from . import FORM, OBJECT, QUEUE, IdempotencyRule, WebhookTrigger
from .body import Refused, check_size, examine

BODY_SECONDS = 60
BODIES_AT_ONCE = 8
"""Unfinished bodies may hold as much memory as this many of the largest size."""
INLINE_BYTES = 64 << 10
"""Smaller bodies are checked on the event loop, where a thread would cost more than it saves."""
STANDARD_HEADER = "Idempotency-Key"
RETRY = {"Retry-After": "5"}
STORED, DUPLICATE = b'{"stored":true}', b'{"stored":true,"duplicate":true}'


class Intake:
    def __init__(self, trigger: WebhookTrigger, context: Context) -> None:
        self._trigger, self._status = trigger, context.status
        self._inbox = inbox_of(context, QUEUE)
        self._inbox.limit = context.settings.inbox_size
        self._keys = [key.encode() for key in trigger.key]
        self._arriving = 0
        self._accepted = metrics.REQUESTS.labels(context.flow.name, 202)
        rule, signature = trigger.idempotency or IdempotencyRule(), trigger.signature
        from_stripe = signature and signature.scheme == "stripe" and not rule.header
        self._id_field = rule.field or ("id" if from_stripe else None)
        self._id_header = rule.header or (signature and signature.delivery_header)
        self._window = rule.window

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            answer = await self._take(request)
        except Refused as refusal:
            metrics.REQUESTS.labels(self._status.flow, refusal.status).inc()
            return web.json_response(
                {"error": refusal.reason}, status=refusal.status, headers=refusal.headers
            )
        self._accepted.inc()
        self._status.had_event(self._trigger.name)
        return web.Response(status=202, body=answer, content_type="application/json")

    async def _take(self, request: web.BaseRequest) -> bytes:
        body, headers = await self._read_if_trusted(request), request.headers
        encoding = headers.get("Content-Encoding", "identity").lower()
        media_type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if encoding == "identity" and len(body) <= INLINE_BYTES:
            kind, body = examine(self._trigger, body, encoding, media_type)
        else:
            kind, body = await in_thread(examine, self._trigger, body, encoding, media_type)
        event = Event(time.time(), kind, self._metadata(request), body)
        try:
            receipt = await self._inbox.add(event, self._identity(request, event))
        except InboxFull:
            raise Refused(
                429, "the inbox is full, because a sink is slow or down; try again", RETRY
            ) from None
        except HeadraceError as error:
            self._status.warn(f"cannot store webhook requests: {error}")
            raise Refused(503, "the request could not be stored; try again", RETRY) from None
        if receipt == "conflict":
            raise Refused(422, f"this {STANDARD_HEADER} was already used with another body")
        return STORED if receipt == "stored" else DUPLICATE

    async def _read_if_trusted(self, request: web.BaseRequest) -> bytes:
        if self._trigger.public or self._has_key(request.headers.get("Authorization", "")):
            return await self._read(request)
        if not self._trigger.signature:
            hint = "send the flow's key as: Authorization: Bearer <key>"
            raise Refused(401, hint, {"WWW-Authenticate": "Bearer"})
        body = await self._read(request)
        if refusal := self._trigger.signature.refusal(request.headers, body):
            raise Refused(401, refusal)
        return body

    def _has_key(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        offered = _as_sent(token.strip())
        return scheme.lower() == "bearer" and any(
            hmac.compare_digest(offered, key) for key in self._keys
        )

    async def _read(self, request: web.BaseRequest) -> bytes:
        check_size(self._trigger, request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            if not request.content.is_eof():
                return await self._await_body(request)
            body = request.content.read_nowait()
        except TimeoutError:
            raise Refused(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
        except (ConnectionError, web.RequestPayloadError):
            raise Refused(400, "the body was cut off") from None
        check_size(self._trigger, len(body))
        return body

    async def _await_body(self, request: web.BaseRequest) -> bytes:
        received = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    received += chunk
                    self._arriving += len(chunk)
                    check_size(self._trigger, len(received))
                    if self._arriving > BODIES_AT_ONCE * self._trigger.max_body_size:
                        raise Refused(429, "too many bodies are arriving at once; try again", RETRY)
        finally:
            self._arriving -= len(received)
        return bytes(received)

    def _metadata(self, request: web.BaseRequest) -> bytes | None:
        if not self._trigger.metadata:
            return None
        found = {}
        for name, selector in self._trigger.metadata.items():
            if values := request.headers.getall(selector.removeprefix("header."), None):
                found[name] = _as_sent(", ".join(values)).decode("latin-1")
        return orjson.dumps(found)

    def _identity(self, request: web.BaseRequest, event: Event) -> Idempotency | None:
        key, fingerprint = self._event_id(request, event), None
        if not key and (key := _as_sent(request.headers.get(STANDARD_HEADER, ""))):
            # A provider may resend with other details. A client that reuses its own key has a bug.
            fingerprint = hashlib.sha256(event.body).digest()[:16]
        if not key:
            return None
        digest = hashlib.sha256(key).digest()[:20]
        return Idempotency(digest, fingerprint, event.received + self._window)

    def _event_id(self, request: web.BaseRequest, event: Event) -> bytes:
        if self._id_field and event.format in (OBJECT, FORM):
            value = bytes(as_object(event.body).get(self._id_field, b""))
            return b"" if value in (b"null", b'""') else value
        return _as_sent(request.headers.get(self._id_header, "")) if self._id_header else b""


def _as_sent(header: str) -> bytes:
    return header.encode(errors="surrogateescape")
