"""The key-value store that a namespace's flows share."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_serializer

from ....config.errors import Invalid
from ....config.expressions import ExpressionError, from_json
from ....config.model import seconds
from ....state import kv
from ....tasks.kv import MAX_VALUE_BYTES, Key
from ...runs.views import Short, masked, maybe
from ..operation import Ask, NotFound, Reply, operation
from ..site import Site

NO_NAMESPACE = "-"
LONGEST_TTL = 1000 * 365 * 86400
DURATION = re.compile(r"P(?=.*[DHMS]$)(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?")

KvType = Literal["STRING", "NUMBER", "BOOLEAN", "DATETIME", "DATE", "DURATION", "JSON"]


class AboutNamespace(Ask):
    namespace: Annotated[str, Field(pattern=r"^(-|[A-Za-z0-9][A-Za-z0-9_.-]*)$", max_length=255)]
    """`-` for the flows that have none."""

    @property
    def space(self) -> str:
        return "" if self.namespace == NO_NAMESPACE else self.namespace


class AboutKey(AboutNamespace):
    key: Key


class KvEntry(Reply):
    key: str
    expiration_date: datetime | None


class KvEntries(Reply):
    entries: list[KvEntry]

    @model_serializer
    def _as_list(self) -> list[KvEntry]:
        return self.entries


@operation("GET", "/namespaces/{namespace}/kv")
async def list_keys(site: Site, ask: AboutNamespace) -> KvEntries:
    """A namespace's own keys, in order."""
    found = await site.read(partial(kv.keys, namespace=ask.space))
    return KvEntries(entries=[KvEntry(key=k, expiration_date=maybe(v)) for k, v in found.items()])


class KvValue(Reply):
    type: KvType
    value: Any
    expiration_date: datetime | None


@operation("GET", "/namespaces/{namespace}/kv/{key}")
async def get_key(site: Site, ask: AboutKey) -> KvValue:
    """A key's value. Secrets in it are masked."""
    if not (found := await site.read(lambda database: kv.peek(database, ask.space, ask.key))):
        raise NotFound(f"the namespace '{ask.namespace}' has no key '{ask.key}'")
    value, expires = found
    return KvValue(type=_type_of(value), value=masked(value), expiration_date=maybe(expires))


def _type_of(value: Any) -> KvType:
    """Dates and durations are text in expressions, so they are known by their spelling."""
    if isinstance(value, bool):
        return "BOOLEAN"
    if isinstance(value, int | Decimal):
        return "NUMBER"
    if not isinstance(value, str):
        return "JSON"
    with suppress(ValueError):
        if value[10:11] == "T" and datetime.fromisoformat(value):
            return "DATETIME"
        if date.fromisoformat(value).isoformat() == value:
            return "DATE"
    return "DURATION" if DURATION.fullmatch(value) else "STRING"


class SetKey(AboutKey):
    text_body: ClassVar[str] = "value"
    header_fields: ClassVar[tuple[str, ...]] = ("ttl",)

    value: str
    """JSON. Other text, such as a date without quotes, is stored as a string. At most 8 MiB."""
    ttl: Short | None = None
    """The key is gone after this long, such as `PT1H`. A header may give it too."""


@operation("PUT", "/namespaces/{namespace}/kv/{key}", status=200)
async def set_key(site: Site, ask: SetKey) -> None:
    """Store a value."""
    if len(ask.value.encode()) > MAX_VALUE_BYTES:
        raise Invalid("the value is larger than the 8 MiB that a key can hold")
    try:
        ttl = None if ask.ttl is None else seconds(ask.ttl)
    except ValueError as error:
        raise Invalid(f"ttl: {error}") from None
    if ttl is not None and not 0 < ttl <= LONGEST_TTL:
        raise Invalid("ttl: expected more than 0 seconds, and at most 1,000 years")
    value = _parsed(ask.value)
    await site.store.write(lambda database: kv.put(database, ask.space, ask.key, value, ttl, True))


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except ExpressionError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise Invalid(f"the value is not JSON: {error}") from None
        return text


class KeyDeleted(Reply):
    was_there: bool

    @model_serializer
    def _as_bool(self) -> bool:
        return self.was_there


@operation("DELETE", "/namespaces/{namespace}/kv/{key}")
async def delete_key(site: Site, ask: AboutKey) -> KeyDeleted:
    """Remove a key. The answer says whether it was there."""
    return KeyDeleted(
        was_there=await site.store.write(lambda db: kv.delete(db, ask.space, ask.key))
    )
