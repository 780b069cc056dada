"""A client of the API of Confluent's schema registry."""

from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from ..config.errors import Failure, Outage
from ..config.registry import SchemaRegistry
from ..config.secrets import redact
from ..engine.contracts import BadData
from ..formats.schemas import BadSchema, Source
from . import http

T = TypeVar("T")

TIMEOUT_SECONDS = 10
RETRIES = 1
MAX_ANSWER_BYTES = 8 << 20
MAX_REFERENCES = 200
FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "jsonSchema"}
NOT_FOUND = range(40400, 40500)
"""The registry's own codes. Any other 404 means that the URL is wrong."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Registration(msgspec.Struct):
    id: int


class _Error(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class Registry:
    """Each method raises `Outage` if it is down or refuses the login.

    A schema is asked for once, so no connection is kept open.
    """

    def __init__(self, settings: SchemaRegistry) -> None:
        self._settings = settings

    def __str__(self) -> str:
        return f"the schema registry at {self._settings}"

    async def check(self) -> None:
        await self._ask("schemas/types", list[str])

    async def source(self, id: int) -> Source | None:
        """None if there is no such schema. Raises `BadSchema`."""
        # Registries that can, give Protobuf compiled. The others, and other formats, ignore it.
        entry = await self._ask(f"schemas/ids/{id}?format=serialized", _Entry)
        if entry is None:
            return None
        if (kind := entry.schema_type or "AVRO") not in FORMATS:
            raise BadSchema(f"Headrace cannot read its type, {kind[:40]}")
        texts: dict[str, str] = {}
        await self._gather(entry, texts, set())
        return Source(FORMATS[kind], entry.schema, texts)

    async def _gather(self, entry: _Entry, texts: dict[str, str], seen: set[str]) -> None:
        for each in entry.references or ():
            if each.name in seen:
                continue
            seen.add(each.name)
            if len(seen) > MAX_REFERENCES:
                raise BadSchema(f"it has more than {MAX_REFERENCES} references")
            version = f"subjects/{quote(each.subject, safe='')}/versions/{each.version}"
            found = await self._ask(f"{version}?format=serialized&deleted=true", _Entry)
            if found is None:
                raise BadSchema(
                    f"it needs version {each.version} of '{each.subject}', which is gone"
                )
            await self._gather(found, texts, seen)
            texts[each.name] = found.schema

    async def register(self, subject: str, schema: str) -> int:
        """The id of an Avro schema, which may be there already. Raises `Failure`."""
        path = f"subjects/{quote(subject, safe='')}/versions"
        if found := await self._ask(path, _Registration, {"schema": schema}):
            return found.id
        raise Failure(f"{self} cannot have the subject '{subject}'")

    async def _ask(self, path: str, kind: type[T], body: Any = None) -> T | None:
        try:
            attempt = partial(self._first_answer, path, body)
            status, data = await http.persist(attempt, RETRIES, lambda: None, TIMEOUT_SECONDS)
        except http.NoAnswer as problem:
            raise Outage(f"{self}: {problem}") from None
        if status in http.NOT_ALLOWED:
            hint = "check its username and password, or its token"
            raise Outage(f"{self} refused the login ({status}); {hint}")
        try:
            if status == 200:
                return msgspec.json.decode(data, type=kind)
            error = msgspec.json.decode(data, type=_Error)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            error = _Error()
        if status == 404 and error.error_code in NOT_FOUND:
            return None
        if body and status in (409, 422):
            raise Failure(f"{self} refused the schema: {redact(error.message)[:500]}")
        raise Outage(f"{self} answered {status}, and not as a registry does; check its URL")

    async def _first_answer(self, path: str, body: Any) -> tuple[int, bytes]:
        headers = {
            "Accept-Encoding": "identity",
            **({"Content-Type": "application/vnd.schemaregistry.v1+json"} if body else {}),
            **self._settings.request_headers,
        }
        method, data = ("POST", msgspec.json.encode(body)) if body else ("GET", None)
        tls = self._settings.ssl_context() or True
        problem = http.NoAnswer("it has no URL")
        async with http.open_session(TIMEOUT_SECONDS, TIMEOUT_SECONDS) as session:
            for base in self._settings.urls:
                request = http.Request(method, URL(f"{base}/{path}", encoded=True), headers, data)
                try:
                    async with http.exchange(session, request, follow=False, ssl=tls) as (
                        _,
                        answer,
                    ):
                        return answer.status, await _body_of(answer)
                except http.NoAnswer as error:
                    problem = error
                except BadData as error:
                    problem = http.NoAnswer(str(error))
        raise problem


async def _body_of(answer: aiohttp.ClientResponse) -> bytes:
    if answer.status in http.TRANSIENT or answer.status >= 500:
        raise http.NoAnswer(f"it answered {answer.status}", http.retry_after(answer))
    body = bytearray()
    async for chunk in answer.content.iter_any():
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise BadSchema(f"it is larger than {MAX_ANSWER_BYTES >> 20} MiB")
    return bytes(body)
