"""What the driver keeps to itself of an answer: the fields' declarations, and values as text."""

import asyncio
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import asyncpg

SMALL_BYTES = 64 << 10
HEADER = struct.Struct("!cI")
FIELD = struct.Struct("!6xI2xi2x")
LENGTH = struct.Struct("!i")


class Field(NamedTuple):
    name: str
    oid: int
    """Of its type. A domain goes by the type that it is over."""
    modifier: int
    """Such as the digits of a numeric, or -1."""


class Answer(asyncio.Protocol):
    """A copy of what the server sends to the driver."""

    def __init__(self, driver: asyncio.Protocol) -> None:
        self._driver, self._data = driver, bytearray()

    def data_received(self, data: bytes) -> None:
        self._data += data
        self._driver.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._driver.connection_lost(error)

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._driver.resume_writing()

    @property
    def is_small(self) -> bool:
        return len(self._data) < SMALL_BYTES

    def fields(self) -> list[Field]:
        fields, rest = [], next(self._bodies(b"T"), b"")[2:]
        while rest:
            name, _, rest = rest.partition(b"\0")
            fields.append(Field(name.decode(), *FIELD.unpack_from(rest)))
            rest = rest[FIELD.size :]
        return fields

    def rows(self) -> list[list[str | None]]:
        return [list(_cells(body)) for body in self._bodies(b"D")]

    def _bodies(self, wanted: bytes) -> Iterator[bytes]:
        at = 0
        while at + HEADER.size <= len(self._data):
            kind, length = HEADER.unpack_from(self._data, at)
            if kind == wanted:
                yield bytes(self._data[at + HEADER.size : at + 1 + length])
            at += 1 + length


def _cells(body: bytes) -> Iterator[str | None]:
    at = 2
    while at < len(body):
        (length,) = LENGTH.unpack_from(body, at)
        start, at = at + LENGTH.size, at + LENGTH.size + max(length, 0)
        yield None if length < 0 else body[start:at].decode()


@contextmanager
def overheard(driver: asyncpg.Connection) -> Iterator[Answer]:
    answer, transport = Answer(driver._protocol), driver._transport
    if not driver.is_closed():
        transport.set_protocol(answer)
    try:
        yield answer
    finally:
        if not driver.is_closed():
            transport.set_protocol(driver._protocol)
