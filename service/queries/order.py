"""What passes between the service and a query's process."""

import struct
from asyncio import IncompleteReadError, StreamReader
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from ...config.errors import HeadraceError, Invalid, Outage
from ...config.model import Model
from ...connections.answers.output import Output
from ...connections.query import Reach

HEAD = struct.Struct("!BI")
TOO_MUCH_MEMORY, TOO_LITTLE_DISK = 71, 72
"""Exit codes."""
SPARE_MEMORY = 512 << 20
SPARE_DISK = 256 << 20


@dataclass(frozen=True)
class Order:
    on: Model | None
    reach: Reach
    sql: str
    parameters: Mapping[str, Any]
    wanted: Output | int | Literal["tables"]
    """All of the answer as a file, or so many rows as JSON, or the connection's tables."""

    @property
    def most_memory(self) -> int:
        """Of its process. A sort of wide rows takes four times what a query is given."""
        return 4 * self.reach.memory_bytes + SPARE_MEMORY


class Frame(IntEnum):
    ORDER = 0
    PROGRESS = 1
    DATA = 2
    FREE = 3
    """It can take another order, after the frame that follows."""
    DONE = 4
    INVALID = 5
    FAILURE = 6
    OUTAGE = 7


ERRORS = {Frame.INVALID: Invalid, Frame.OUTAGE: Outage, Frame.FAILURE: HeadraceError}


def framed(kind: Frame, payload: bytes = b"") -> bytes:
    return HEAD.pack(kind, len(payload)) + payload


async def next_frame(reader: StreamReader) -> tuple[Frame, bytes] | None:
    """None if the other process has gone."""
    try:
        kind, length = HEAD.unpack(await reader.readexactly(HEAD.size))
        return Frame(kind), await reader.readexactly(length)
    except (IncompleteReadError, ConnectionError):
        return None
