"""HTTP requests: single ones, and ones that ride out a flaky server."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

import aiohttp
from yarl import URL

from ..config.errors import Outage
from ..config.secrets import redact
from ..engine.contracts import BadData

T = TypeVar("T")

TRANSIENT = {408, 425, 429}
NOT_ALLOWED = {401, 403, 407}
KEEPING_BODY = {307, 308}
REDIRECTS = {301, 302, 303, *KEEPING_BODY}
MAX_REDIRECTS = 10
MAX_WAIT_SECONDS = 300
IN_QUERY = "%!$&'()*+,/:;=?@[]"


class Request(NamedTuple):
    method: str
    url: URL
    headers: Mapping[str, str]
    body: bytes | Callable[[], aiohttp.Payload] | None
    """A stream is made anew for each redirect."""


class Answer(NamedTuple):
    url: URL
    media_type: str
    next_link: str | None


class NoAnswer(Exception):
    """No whole answer came. The message names no URL."""

    def __init__(self, problem: str, wait: float = 0) -> None:
        super().__init__(problem)
        self.wait = wait


def shown_url(url: URL) -> str:
    """Without the login and the query, which may hold secrets."""
    return redact(unquote(str(url.with_user(None).with_query(None))))


def resolve(reference: str, base: URL | None = None) -> URL:
    """Raises BadData unless it comes to an HTTP URL."""
    try:
        url = URL(reference) if base is None else base.join(URL(reference))
        if url.scheme in ("http", "https") and url.host and url.port:
            # yarl would spell the query its own way, which breaks a signed URL.
            query = quote(urlsplit(reference).query, safe=IN_QUERY)
            bare = url.with_fragment(None)
            return URL(f"{bare.with_query(None)}?{query}", encoded=True) if query else bare
    except ValueError:
        pass
    raise BadData(f"'{redact(reference.partition('?')[0])[:100]}' is not an HTTP URL")


def same_site(url: URL, other: URL) -> bool:
    """Whether what was meant for `url` may go to `other`: its origin, or that with TLS."""
    upgraded = other.scheme == "https" and url.is_default_port() and other.is_default_port()
    same_door = (url.scheme, url.port) == (other.scheme, other.port)
    return url.host == other.host and (same_door or upgraded)


def open_session(connect: float, idle: float, proxy: URL | None = None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(connect=connect, sock_read=idle),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept-Encoding": "gzip"},
        auto_decompress=False,  # aiohttp takes a gzip body that was cut short for a whole one
        proxy=proxy,
    )


@asynccontextmanager
async def exchange(
    session: aiohttp.ClientSession,
    request: Request,
    follow: bool = True,
    shown: Callable[[URL], str] = shown_url,
    redirects: Collection[int] = REDIRECTS,
    **options: Any,
) -> AsyncIterator[tuple[URL, aiohttp.ClientResponse]]:
    """The last URL and its answer. Raises `NoAnswer` or `BadData`, also while that is read."""
    for _ in range(MAX_REDIRECTS + 1):
        method, url, headers, body = request
        data = body() if callable(body) else body
        try:
            async with session.request(
                method, url, headers=headers, data=data, allow_redirects=False, **options
            ) as response:
                if not (follow and response.status in redirects and "Location" in response.headers):
                    yield url, response
                    return
                request = _redirected(request, response, shown)
        except aiohttp.InvalidURL:
            raise BadData(f"{shown(url)} is not an HTTP URL") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NoAnswer(_cause(error)) from None
    raise BadData(f"{shown(request.url)} redirects more than {MAX_REDIRECTS} times")


async def only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A middleware. aiohttp would send a PUT or a DELETE again when the connection drops."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise NoAnswer(_cause(error)) from None


def _cause(error: Exception) -> str:
    """In our own words, since most of aiohttp's have the whole URL in them."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"its certificate is not trusted ({error.certificate_error})"
        case aiohttp.ClientConnectorError():
            return f"cannot connect to {error.host}:{error.port} ({error.strerror})"
        case aiohttp.ConnectionTimeoutError():
            return "connecting timed out"
        case TimeoutError():
            return "the answer timed out"
        case aiohttp.ClientPayloadError():
            return "the answer was cut off"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ClientResponseError():
            return "the answer is not valid HTTP"
    return "the connection was lost"


@asynccontextmanager
async def open_http(
    timeout: float, retries: int, on_retry: Callable[[], None]
) -> AsyncIterator["Http"]:
    async with open_session(timeout, timeout) as session:
        yield Http(session, retries, on_retry)


@dataclass(frozen=True)
class Http:
    session: aiohttp.ClientSession
    retries: int
    on_retry: Callable[[], None]

    async def fetch(self, request: Request, into: IO[bytes]) -> Answer:
        """Write the answer's body to `into`. It may be in gzip."""

        async def attempt() -> Answer:
            async with exchange(self.session, request) as (url, response):
                return await _receive(response, url, into)

        try:
            return await persist(attempt, self.retries, self.on_retry)
        except NoAnswer as failure:
            raise Outage(f"{shown_url(request.url)}: {failure}") from None


async def persist(
    attempt: Callable[[], Awaitable[T]],
    retries: int,
    on_retry: Callable[[], None],
    max_wait: float = MAX_WAIT_SECONDS,
) -> T:
    """Try again after each `NoAnswer` but the last, no sooner than the server asked."""
    for failures in range(retries):
        try:
            return await attempt()
        except NoAnswer as failure:
            backoff = min(0.25 * 2**failures, 30) * random.uniform(0.5, 1)
            on_retry()
            await asyncio.sleep(min(max(backoff, failure.wait), max_wait))
    return await attempt()


def _redirected(
    request: Request, response: aiohttp.ClientResponse, shown: Callable[[URL], str]
) -> Request:
    """aiohttp would pass a header such as X-Api-Key on to any host."""
    moved = request._replace(url=resolve(response.headers["Location"], request.url))
    if response.status not in KEEPING_BODY and request.method != "HEAD":
        moved = moved._replace(method="GET", body=None)
    if same_site(request.url, moved.url):
        return moved
    if moved.body:
        raise BadData(f"{shown(request.url)} would send the body on to another host")
    return moved._replace(headers={})


async def _receive(response: aiohttp.ClientResponse, url: URL, into: IO[bytes]) -> Answer:
    status, problem = response.status, f"{response.status} {response.reason}"
    if status in NOT_ALLOWED:
        raise Outage(f"{shown_url(url)} answered {problem}")
    if status in TRANSIENT or status >= 500:
        raise NoAnswer(problem, retry_after(response))
    if status >= 300:
        raise BadData(f"{shown_url(url)} answered {problem}")
    into.seek(0)
    into.truncate()
    async for chunk in response.content.iter_any():
        into.write(chunk)
    into.seek(0)
    try:
        links = [link for link in response.links.values() if "next" in str(link.get("rel")).split()]
    except ValueError:
        raise BadData(f"{shown_url(url)} answered with a Link that is not a URL") from None
    return Answer(url, response.content_type, str(links[0]["url"]) if links else None)


def retry_after(response: aiohttp.ClientResponse) -> float:
    value = response.headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
