"""The `log` sink."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Literal, Self

from ...engine.contracts import Context, Sink, Writer


class LogSink(Sink):
    """Prints each row as a line of JSON, with secrets masked."""

    guarantee = "at least once: a crash after rows are printed may print them again"

    to: Literal["stdout", "log"] = "stdout"
    """`log` is the service's log, or a run's, at the level `info`."""

    @property
    def target(self) -> str:
        return "the log" if self.to == "log" else "standard output"

    def for_changes(self) -> Self:
        return self

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Writer]:
        from .writer import LogWriter

        with closing(LogWriter(self, context)) as writer:
            yield writer
