"""Kafka's records as the engine's messages."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import Any

import orjson

from ...config import types
from ...engine import times
from ...engine.messages import Extra, Label, Messages, Position
from ...engine.threads import in_thread
from ...formats.json import KeyDecoder
from ...formats.payloads import one_record_each, split_payload, whole_decoder
from ...formats.reader import unpack
from .cluster import Fetched, Partition
from .options import RecordOptions
from .records import Part
from .records import unpack as unpack_fetch

YEAR_10000_MS = 253402300800000


class Decoding:
    """For triggers and queries alike. It lasts as long as they do."""

    def __init__(self, options: RecordOptions, wanted: Collection[str] | None = None) -> None:
        """Decoders may leave out the top-level fields that are not `wanted`."""
        self._options = options
        self._wanted = None if wanted is None else frozenset(wanted)

    async def messages_of(
        self, stream: str, fetched: Fetched, start: int, stop: float, labels: Collection[Label] = ()
    ) -> AsyncIterator[Messages]:
        """From `start` on, up to the end of the batch in which `stop` lies."""
        options = self._options
        kind, decoder = options.format or "json", whole_decoder(options)
        keep_records = bool(options.metadata) or "key" in labels
        for part in unpack_fetch(fetched, start, stop, keep_records):
            values, end = part.values, part.end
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
                    for name, each in options.metadata.items()
                },
                keys=_keys(part, "key" in labels),
                key_decoder=KeyDecoder(),
                topic=fetched.partition.topic if "topic" in labels else None,
            )
            start = end
            if one_record_each(options, values):
                yield messages
            else:
                runs = unpack(messages, lambda _, value: split_payload(options, value), kind)
                for run in await in_thread(list, runs):
                    yield run


def _keys(part: Part, every: bool) -> list[bytes | None] | None:
    if every:
        return list(map(attrgetter("key"), part.records))
    gone = part.tombstone_keys
    return [*map(gone.get, range(len(part.values)))] if gone else None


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
