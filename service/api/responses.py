"""From what an operation gives to an HTTP response."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from aiohttp import web

from ...config.errors import Halt, HeadraceError, Outage
from ...config.expressions import to_json
from ...config.secrets import presentable
from .access import Denied
from .operation import Conflict, Download, NotFound, Reply, Stream

HEARTBEAT_SECONDS = 15
BEGUN = web.RequestKey("begun", web.StreamResponse)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
STATUSES = {NotFound: 404, Conflict: 409, Halt: 409, Outage: 503}


class Problem(Reply):
    error: str
    """The place and the cause, a line for each."""


def encoded(reply: Reply) -> bytes:
    """Not by pydantic, which would write a run's exact numbers as text."""
    return to_json(reply.model_dump(by_alias=True))


def json_response(reply: Reply, status: int = 200, **headers: str) -> web.Response:
    return web.Response(
        body=encoded(reply),
        status=status,
        content_type="application/json",
        headers=HEADERS | headers,
    )


def problem(error: HeadraceError) -> web.Response:
    statuses = (status for kind, status in STATUSES.items() if isinstance(error, kind))
    status = error.status if isinstance(error, Denied) else next(statuses, 422)
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return json_response(Problem(error=presentable(str(error))), status, **challenge)


async def respond(request: web.BaseRequest, result: object, bare_status: int) -> web.StreamResponse:
    if result is None:
        return web.Response(status=bare_status, headers=HEADERS)
    if isinstance(result, Reply):
        return json_response(result)
    if isinstance(result, Download):
        saved_as = f"attachment; filename*=UTF-8''{quote(result.name, safe='')}"
        headers = {"Content-Type": result.media_type, "Content-Disposition": saved_as}
        return await _send(request, headers, result.chunks)
    assert isinstance(result, AsyncGenerator)
    headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    return await _send(request, headers, _events(result))


async def _send(
    request: web.BaseRequest, headers: dict[str, str], chunks: AsyncGenerator[bytes, None]
) -> web.StreamResponse:
    """A failure before the first chunk can still be answered. For a later one, see `cut_off`."""
    response = web.StreamResponse(headers=HEADERS | headers)
    async with aclosing(chunks):
        first = await anext(chunks, b"")
        request[BEGUN] = response
        await response.prepare(request)
        await response.write(first)
        async for chunk in chunks:
            await response.write(chunk)
    return response


def cut_off(request: web.BaseRequest) -> web.StreamResponse | None:
    """The response that has begun, if one has, cut so that a part is not taken for the whole."""
    begun: web.StreamResponse | None = request.get(BEGUN)
    if begun is not None and request.transport:
        request.transport.abort()
    return begun


async def _events(stream: Stream[Reply]) -> AsyncGenerator[bytes, None]:
    """Comments keep proxies from closing a quiet stream. `end` says that no more will come."""
    yield b": open\n\n"
    async with aclosing(stream):
        coming = asyncio.ensure_future(anext(stream, None))
        try:
            while True:
                if not (await asyncio.wait([coming], timeout=HEARTBEAT_SECONDS))[0]:
                    yield b": quiet\n\n"
                elif (event := coming.result()) is None:
                    break
                else:
                    id = getattr(event, "event_id", None)
                    head = f"id: {id}\n".encode() if id else b""
                    yield head + b"data: %s\n\n" % encoded(event)
                    coming = asyncio.ensure_future(anext(stream, None))
        finally:
            coming.cancel()
            await asyncio.wait([coming])
    yield b"event: end\ndata:\n\n"
