"""Calling a service's operations over HTTP."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import aiohttp
from pydantic import ValidationError
from yarl import URL

from ...config.errors import Halt, HeadraceError, Invalid, Outage
from ...config.expressions import ExpressionError, as_text, from_json, to_json
from ..tokens import ADMIN, VIEWER, given_token
from . import PREFIX
from .operation import PLACEHOLDER, A, Conflict, Download, NotFound, Operation, R, Reply, Upload
from .responses import Problem

CONNECT_SECONDS = 10
MAX_EVENT_BYTES = 64 << 20
ERRORS: dict[int, type[HeadraceError]] = {404: NotFound, 409: Conflict, 422: Invalid, 503: Outage}


@asynccontextmanager
async def remote(server: str, ca_file: Path | None) -> AsyncIterator["Remote"]:
    if not _is_address(server):
        raise Invalid("--server: expected a URL such as https://headrace.example.com")
    if not (token := given_token(ADMIN) or given_token(VIEWER)):
        raise Invalid(
            f"set {ADMIN.variable} to the service's token; 'headrace token' prints it there"
        )
    try:
        tls = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise Invalid(f"--server-ca: cannot load {ca_file}: {error.strerror}") from None
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        read_bufsize=MAX_EVENT_BYTES // 2,
    ) as session:
        yield Remote(session, server.rstrip("/"))


def _is_address(server: str) -> bool:
    try:
        url = URL(server)
    except ValueError:
        return False
    has_more = url.user or url.password or url.query_string or url.fragment
    return url.scheme in ("http", "https") and bool(url.host) and not has_more


class Remote:
    def __init__(self, session: aiohttp.ClientSession, server: str) -> None:
        self._session, self._server = session, server

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            raise Halt(
                f"{self._server}: its certificate is not trusted ({why}); "
                "name a private authority with --server-ca"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(f"{self._server}: {str(error) or 'no answer'}") from None
        except (ExpressionError, ValidationError):
            raise Halt(f"{self._server} does not answer as Headrace does") from None

    async def perform(self, operation: Operation[A, R], ask: A) -> R:
        fields = ask.model_dump(by_alias=True, exclude_defaults=True)
        path = PLACEHOLDER.sub(lambda key: quote(str(fields.pop(key[1])), safe=""), operation.path)
        body: bytes | aiohttp.FormData | None = None
        if operation.body_key:
            fields.pop(operation.body_key, None)
            given = getattr(ask, ask.text_body or ask.form_body or "")
            body = given.encode() if ask.text_body else _form(given)
        elif operation.has_json_body:
            body, fields = to_json(fields), {}
        query = [
            (key, as_text(each))
            for key, value in fields.items()
            for each in (value if isinstance(value, list) else [value])
        ]
        url = URL(self._server + PREFIX + path, encoded=True).with_query(query)
        with self._failures():
            response = await self._session.request(
                operation.method, url, data=body, allow_redirects=False
            )
            return cast(R, await self._result(operation, response))

    async def _result(self, operation: Operation[A, R], response: aiohttp.ClientResponse) -> object:
        if response.status >= 300:
            reason = f"{self._server} answers {response.status}"
            with suppress(ValidationError):  # a proxy has its own way to say why
                reason = Problem.model_validate_json(await response.read()).error
            raise ERRORS.get(response.status, Halt)(reason)
        if operation.event:
            return self._events(operation.event, response)
        if operation.reply is Download:
            disposition = response.content_disposition
            name = (disposition and disposition.filename) or ""
            return Download(name, self._chunks(response), response.content_type)
        content = await response.read()
        return operation.reply and operation.reply.model_validate(from_json(content))

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        async with response:
            with self._failures():
                async for chunk in response.content.iter_any():
                    yield chunk

    async def _events(
        self, model: type[Reply], response: aiohttp.ClientResponse
    ) -> AsyncGenerator[Reply, None]:
        async with response:
            with self._failures():
                async for line in response.content:
                    if line.startswith(b"event: end"):
                        return
                    if line.startswith(b"data: "):
                        yield model.model_validate(from_json(line[6:]))
        raise Outage(f"{self._server} ended the stream early")


def _form(fields: dict[str, Any]) -> bytes | aiohttp.FormData:
    if not any(isinstance(each, Upload) for each in fields.values()):
        return to_json(fields)
    form = aiohttp.FormData(quote_fields=False)
    for name, value in fields.items():
        if isinstance(value, Upload):
            form.add_field(name, value.content, filename=value.name)
        else:
            form.add_field(name, as_text(value))
    return form
