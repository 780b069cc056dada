"""What a request's body is, and whether it can be read."""

import gzip
import io
import zlib
from collections.abc import Mapping
from urllib.parse import parse_qs

import orjson

from ...formats.json import JsonDecoder, explain
from ...formats.options import Format, Unreadable, format_of_media_type, packing_of
from ...formats.reader import read_document
from . import FORM, OBJECT, WebhookTrigger

FORM_TYPE = "application/x-www-form-urlencoded"
VAGUE_TYPES = ("", FORM_TYPE, "text/plain", "application/octet-stream")
"""What clients send by default, whatever the body is."""
KNOWN_BY_CONTENT: dict[str | None, Format] = {"zip": "zip", "parquet": "parquet"}
"""A workbook is a zip archive too, and the reader tells them apart."""
MAX_FORM_FIELDS = 10_000


class Refused(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.reason, self.headers = status, reason, headers


def as_sent(header: str) -> bytes:
    return header.encode(errors="surrogateescape")


def media_type_of(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def check_size(limit: int, size: int) -> None:
    if size > limit:
        raise Refused(413, f"the body is larger than {limit} bytes")


def examine(trigger: WebhookTrigger, body: bytes, media_type: str) -> tuple[str, bytes]:
    """The body's format, and the body as it is stored."""
    if not body or body.isspace():
        raise Refused(400, "the body is empty")
    kind = trigger.format or format_of_media_type(media_type)
    if not kind and media_type in VAGUE_TYPES and body.lstrip().startswith((b"{", b"[")):
        kind = "json"
    if not kind and media_type in VAGUE_TYPES:
        kind = KNOWN_BY_CONTENT.get(packing_of(body))
    if kind == "json" and not (trigger.encoding or trigger.records or explain(body)):
        return OBJECT, body
    if kind:
        _check_records(trigger, body, kind)
        return kind, body
    if media_type == FORM_TYPE:
        return FORM, form_as_json(body)
    raise Refused(
        415, f"Content-Type must be application/json, application/x-ndjson, text/csv or {FORM_TYPE}"
    )


def inflate(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "x-gzip"):
        raise Refused(415, "Content-Encoding must be gzip, or left out")
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except EOFError:
        raise Refused(400, "the gzip data is cut off") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Refused(400, "the body is not gzip, or is damaged") from None
    check_size(limit, len(body))
    return body


def _check_records(trigger: WebhookTrigger, body: bytes, kind: Format) -> None:
    """Beside good records, a bad one becomes a dead letter. With none, the sender should know."""
    try:
        decoder, records = read_document(body, kind, trigger)
    except Unreadable as error:
        raise Refused(400, str(error)) from None
    if kind in ("csv", "tsv") and not records:
        raise Refused(400, "there is no row below the CSV header")
    if isinstance(decoder, JsonDecoder) and records and all(map(explain, records)):
        raise Refused(400, str(explain(records[0])))


def form_as_json(body: bytes) -> bytes:
    """A field that is given several times becomes an array."""
    try:
        fields = parse_qs(
            body.decode().strip("&\r\n"),
            keep_blank_values=True,
            strict_parsing=True,
            errors="strict",
            max_num_fields=MAX_FORM_FIELDS,
        )
    except ValueError:
        reason = "the body is not a UTF-8 form; set Content-Type to say what it is"
        raise Refused(400, reason) from None
    return orjson.dumps({name: each if len(each) > 1 else each[0] for name, each in fields.items()})
