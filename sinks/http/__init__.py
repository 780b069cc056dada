"""The `http` sink."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from yarl import URL

from ...config.expressions.url import CONTROL
from ...config.model import UNSET_SECRET, Duration, Model, Printed, Size, refuse
from ...engine.contracts import Context, Sink, Writer

HEADER_NAME = r"^[\w!#$%&'*+.^`|~-]+$"
OUR_HEADERS = ("content-length", "transfer-encoding", "accept-encoding")


class Batching(Model):
    """`batch:` ends a request at whichever limit comes first. It never waits to fill one."""

    rows: int = Field(500, gt=0)
    """Rows in a request."""
    size: Size = 1 << 20
    """Bytes in a request's body. A larger row is sent alone."""


class HttpSink(Sink):
    """Sends rows to a URL as JSON, one request after another. An `http` stage is a sink when it
    has `send`."""

    guarantee = "at least once: a request that is sent again has the same idempotency key"
    can_abort = False

    url: str = Field(repr=False)
    """Messages show only its host and port."""
    method: Literal["POST", "PUT", "PATCH"] = "POST"
    """The method of each request."""
    headers: dict[str, Printed] = Field({}, repr=False)
    """They are sent only to the URL's own host."""
    send: Literal["json", "jsonl", "record"]
    """A JSON array, JSON Lines, or one request for each row."""
    batch: Batching = Batching()
    """How much one request holds."""
    idempotency_header: str = Field("Idempotency-Key", pattern=HEADER_NAME)
    """The header that holds each request's key."""
    bad_data_statuses: list[Annotated[int, Field(ge=400, lt=500)]] = [400, 413, 422]
    """The answers which mean that a row is at fault, and that none of the request was taken."""
    retries: int = Field(4, ge=0)
    """For each request, on 408, 425, 429, 5xx or no answer. After them, the flow pauses and tries
    again."""
    timeout: Duration = 30
    """For each request, from connecting to the answer."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        address = self._address
        if self.url != UNSET_SECRET and not address:
            refuse("expected a URL that starts with http:// or https://", "url")
        for name, value in self.headers.items():
            if not re.fullmatch(HEADER_NAME, name, re.ASCII):
                refuse("this is not the name of a header", "headers", name)
            if name.lower() in (*OUR_HEADERS, self.idempotency_header.lower()):
                refuse("Headrace sets this header itself", "headers", name)
            if value != UNSET_SECRET and CONTROL.search(value):
                refuse("the value has a line break or another control character", "headers", name)
            if name.lower() == "authorization" and address and address.user:
                refuse("the URL has a login too; give one of the two", "headers", name)
        if self.send == "record" and "batch" in self.model_fields_set:
            refuse("with send: record, each request has one row", "batch")
        return self

    @property
    def _address(self) -> URL | None:
        try:
            url = URL(self.url)
            return url if url.scheme in ("http", "https") and url.host and url.port else None
        except ValueError:
            return None

    @property
    def target(self) -> str:
        """Without the path, which is the secret of many a webhook."""
        return str(address.origin()) if (address := self._address) else "a secret URL"

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Writer]:
        from .receiver import open_receiver
        from .writer import HttpWriter

        async with open_receiver(self, context) as receiver:
            yield HttpWriter(self, context, receiver)
