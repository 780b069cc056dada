"""Dead letters that were queued for replay. Every flow has this trigger."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import orjson

from ..config import types
from ..config.flow import Flow
from ..config.types import ColumnType
from ..engine import cells
from ..engine.contracts import Context, Reader, Source, Trigger
from ..engine.inbox_reader import read_inbox
from ..engine.messages import Changes, Decoder, Extra, Messages, Position
from ..engine.rows import NO_ROWS, Column, Faults, Rows
from ..formats.json import JsonDecoder
from ..formats.options import ReadOptions, Unreadable
from ..formats.reader import read_document, unpack
from ..state.inbox import Event
from ..state.letters import REPLAY_QUEUE

Fields = list[tuple[str, types.Kind, str | None]]


def _type_of(kind: types.Kind) -> ColumnType:
    return (
        types.NUMBER if kind in ("integer", "decimal") else types.NAMED.get(kind, ColumnType(kind))
    )


@dataclass(frozen=True)
class _Thawing:
    """Each record is a letter's stored fields, and its raw bytes."""

    columns: tuple[tuple[str, ColumnType], ...]
    header: bool

    @classmethod
    def of(cls, fields: Fields, styles: Mapping[str, Any], header: bool) -> "_Thawing":
        columns = (
            (name, replace(_type_of(kind), style=types.Style(*styles.get(name, ()))))
            for name, kind, _ in fields
        )
        return cls(tuple(columns), header)

    @property
    def recipe(self) -> Mapping[str, str]:
        return JsonDecoder().recipe

    def decode(self, records: Sequence[Any]) -> tuple[Rows, Faults]:
        columns = {
            name: Column(cells.texts(fields[number][2] for fields, _ in records), column_type)
            for number, (name, column_type) in enumerate(self.columns)
        }
        return Rows.of(columns, len(records), self.header), {}

    def raw(self, record: tuple[Fields, bytes]) -> bytes:
        return record[1]


class _ThawingDeletes(_Thawing):
    def decode_changes(self, records: Sequence[Any]) -> Changes:
        return Changes(NO_ROWS, *self.decode(records))


class ReplayTrigger(Trigger):
    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        unpack_letters = partial(_unpack, _message_options(context.flow))
        return read_inbox(context, self.name, REPLAY_QUEUE, unpack_letters)


def _message_options(flow: Flow) -> ReadOptions | None:
    """How the flow now reads a message, where there is no doubt which trigger it came from."""
    match flow.triggers:
        case [Trigger(finite=False) as only] if isinstance(only, ReadOptions):
            return None if isinstance(flow.pipeline[0], Source) else only
    return None


def _unpack(
    current: ReadOptions | None, stream: str, start: int, events: Sequence[Event]
) -> Iterator[Messages]:
    for offset, event in enumerate(events, start):
        letter = orjson.loads(event.metadata or b"")
        fields: Fields = letter["row"]
        thawing = _Thawing.of(fields, letter.get("styles", {}), letter.get("header", False))
        key: Fields = letter.get("key", [])
        messages = Messages(
            stream,
            Position(offset),
            Position(offset + 1),
            thawing,
            [(fields, event.body)],
            [offset],
            len(event.body),
            letter["place"],
            numbers=[],
            keys=[(key, event.body)] if key else None,
            key_decoder=_Thawing.of(key, {}, header=False) if key else None,
            topic=letter.get("topic"),
            sinks=frozenset(letter["sinks"]),
            entry=letter["entry"],
        )
        if letter.get("delete"):
            yield replace(messages, decoder=_ThawingDeletes(thawing.columns, thawing.header))
        elif recipe := letter.get("recipe"):
            extras = {name: _thaw_extra(kind, value) for name, kind, value in fields}
            undecoded = replace(messages, records=[event.body], extras=extras)
            yield from _decode_again(undecoded, recipe, current)
        else:
            yield messages


def _thaw_extra(kind: types.Kind, value: str | None) -> Extra:
    as_bytes = bytes.fromhex if kind == "binary" else str.encode
    return Extra(_type_of(kind), [None if value is None else as_bytes(value)])


def _decode_again(
    messages: Messages, recipe: dict[str, str], current: ReadOptions | None
) -> Iterator[Messages]:
    """A line of CSV is read under the header that it had, and a message as the flow now says."""
    header = orjson.loads(recipe["header"]) if "header" in recipe else None
    stored = ReadOptions.model_validate({**recipe, "header": header})
    options = current if current and not header else stored
    kind = options.format or stored.format or "json"

    def split(_: int, body: bytes) -> tuple[Decoder, list[bytes]]:
        if header and kind in ("xlsx", "parquet"):
            raise Unreadable(1, "a cell of the row has no value; mend the file, and send it again")
        decoder, records = read_document(body, kind, options)
        if not records:
            raise Unreadable(1, "there is no record")
        return decoder, records

    return unpack(messages, split, kind)
