"""The payloads of a broker's messages. Most are one record each, and need no splitting."""

from collections.abc import Sequence
from operator import itemgetter

from ..engine.messages import Decoder
from .json import JsonDecoder
from .options import BY_MAGIC, ReadOptions, Unreadable, is_packed
from .plain import PlainDecoder
from .reader import read_document

MAY_HOLD_SEVERAL = frozenset(b"[ \t\r\n") | {magic[0] for magic in BY_MAGIC}
"""The first bytes of an array, and of what is packed."""

_first_byte = itemgetter(0)


def one_record_each(options: ReadOptions, payloads: Sequence[bytes | None]) -> bool:
    if options.encoding or options.records:
        return False
    if options.format in (None, "json"):
        return MAY_HOLD_SEVERAL.isdisjoint(map(_first_byte, filter(None, payloads)))
    return options.format in ("text", "bytes")


def whole_decoder(options: ReadOptions, wanted: frozenset[str] | None = None) -> Decoder:
    """For payloads that are one record each."""
    kind = options.format or "json"
    return PlainDecoder(kind) if kind in ("text", "bytes") else JsonDecoder(wanted=wanted)


def split_payload(options: ReadOptions, payload: bytes) -> tuple[Decoder, list[bytes]]:
    """Raises `Unreadable`."""
    kind = options.format or "json"
    is_plain = kind == "json" and not (options.encoding or options.records or is_packed(payload))
    if is_plain and not payload.lstrip().startswith(b"["):
        return JsonDecoder(), [payload]
    decoder, records = read_document(payload, kind, options)
    if kind in ("csv", "tsv") and not records and not options.header:
        raise Unreadable(1, "there is no row below the header; name the columns under header")
    return decoder, records
