"""What a source must do."""

from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

from ...config.plugins import Plugin
from ..messages import Decoder
from .context import Context


class Block(NamedTuple):
    """Some of the records that a source reads."""

    decoder: Decoder
    records: Sequence[Any]
    place: str
    numbers: Sequence[int]
    cursor: str | None = None
    """Where the next read should start, if this block is the last."""


class Fetcher(Protocol):
    def read(self, variables: Mapping[str, Any], cursor: str) -> AsyncGenerator[Block, None]:
        """Read for one event. It all commits in one piece, with the last cursor yielded.

        `BadData` makes the event a dead letter.
        """


class Source(Plugin):
    @property
    def incremental(self) -> bool:
        """It yields a cursor."""
        return False

    @abstractmethod
    def open(self, context: Context) -> AbstractAsyncContextManager[Fetcher]: ...
