"""Kafka's records as the engine's messages."""

from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import Any

import orjson

from ...config import types
from ...connections.kafka.cluster import Fetched, Partition
from ...connections.kafka.records import unpack as unpack_fetch
from ...engine import times
from ...engine.messages import Extra, Messages, Position
from ...engine.threads import in_thread
from ...formats.json import KeyDecoder
from ...formats.payloads import one_record_each, split_payload, whole_decoder
from ...formats.reader import unpack
from . import KafkaTrigger

YEAR_10000_MS = 253402300800000


async def messages_of(
    trigger: KafkaTrigger, stream: str, fetched: Fetched, start: int, stop: float
) -> AsyncIterator[Messages]:
    kind, decoder = trigger.format or "json", whole_decoder(trigger)
    for part in unpack_fetch(fetched, start, stop, keep_records=bool(trigger.metadata)):
        values, end, gone = part.values, part.end, part.tombstone_keys
        messages = Messages(
            stream,
            Position(start),
            Position(end),
            decoder,
            values,
            range(start, end) if len(values) == end - start else part.offsets,
            part.nbytes,
            f"{fetched.partition} offset ",
            extras={
                name: _extra(each, fetched.partition, part.records)
                for name, each in trigger.metadata.items()
            },
            keys=[*map(gone.get, range(len(values)))] if gone else None,
            key_decoder=KeyDecoder(),
        )
        start = end
        if one_record_each(trigger, values):
            yield messages
        else:
            runs = unpack(messages, lambda _, value: split_payload(trigger, value), kind)
            for run in await in_thread(list, runs):
                yield run


def _extra(selector: str, partition: Partition, records: Sequence[Any]) -> Extra:
    match selector:
        case "key" | "keyBytes":
            return Extra(
                types.UNTYPED if selector == "key" else types.BINARY, [each.key for each in records]
            )
        case "topic":
            return Extra(types.TEXT, [partition.topic.encode()] * len(records))
        case "partition":
            return Extra(types.INTEGER, [b"%d" % partition.number] * len(records))
        case "offset":
            return Extra(types.INTEGER, [b"%d" % each.offset for each in records])
        case "time":
            return Extra(types.TIMESTAMPTZ, [_time(each.timestamp) for each in records])
        case "headers":
            return Extra(types.JSON, [_headers(each.headers) for each in records])
    name = selector.removeprefix("header.")
    return Extra(types.TEXT, [dict(each.headers).get(name) for each in records])


def _time(milliseconds: int | None) -> bytes | None:
    if milliseconds is None or not 0 <= milliseconds < YEAR_10000_MS:
        return None
    moment = times.EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat("T", "milliseconds").rstrip("0").rstrip(".").encode() + b"Z"


def _headers(headers: Sequence[tuple[str, bytes | None]]) -> bytes:
    """A repeated name gives an array. Bytes that are not UTF-8 are shown as `\\xff`."""
    found: dict[str, list[str | None]] = {}
    for name, value in headers:
        found.setdefault(name, []).append(
            None if value is None else value.decode(errors="backslashreplace")
        )
    return orjson.dumps({name: each if len(each) > 1 else each[0] for name, each in found.items()})
