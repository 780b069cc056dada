"""A query's progress on standard error, and its answer on standard output."""

import asyncio
import codecs
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from ..config.errors import Invalid
from ..connections.answers.asking import counted
from ..connections.answers.output import Output
from ..connections.answers.saving import Write
from ..connections.query import Progress
from ..formats.terminal import safe_lines

T = TypeVar("T")
REDRAW_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[K"


class Meter:
    """One line that is drawn again and again, and is gone at the end."""

    def __init__(self, progress: Progress, shown: bool) -> None:
        self._progress, self._shown, self._drawn = progress, shown, False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        drawing = asyncio.create_task(self._draw())
        try:
            yield
        finally:
            drawing.cancel()
            self.hide()

    def hide(self) -> None:
        if self._drawn:
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
        self._shown = self._drawn = False

    async def _draw(self) -> None:
        while await asyncio.sleep(REDRAW_SECONDS, True) and self._shown:
            line = self._line()[: shutil.get_terminal_size().columns - 1]
            print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
            self._drawn = True

    def _line(self) -> str:
        progress, parts = self._progress, []
        if progress.total:
            read = f"{counted(progress.fetched, 'record')}, {progress.nbytes / 1e6:,.0f} MB"
            parts.append(f"read {min(100, 100 * progress.done // progress.total)}% ({read})")
        if progress.skipped:
            parts.append(f"skipped {progress.skipped:,}")
        if progress.rows:
            parts.append(f"wrote {counted(progress.rows, 'row')}")
        return "; ".join(parts) or "waiting"


@asynccontextmanager
async def to_stream(path: Path | None, output: Output, meter: Meter) -> AsyncIterator[Write]:
    """To a device or a named pipe, or else to standard output."""
    descriptor = await _unattended(os.open, path, os.O_WRONLY) if path else sys.stdout.fileno()
    is_terminal = os.isatty(descriptor)
    decoder = codecs.getincrementaldecoder("utf-8")()  # a service's chunks may end in a character

    async def write(data: bytes) -> None:
        if not os.path.isfile(descriptor):  # the answer may reach the screen, also through a pipe
            meter.hide()
        if is_terminal:
            data = safe_lines(decoder.decode(data)).encode()
        await _unattended(_write_all, descriptor, data)

    try:
        if is_terminal and (output.format == "parquet" or output.compression):
            raise Invalid("that is not text for a terminal; name a file with --output")
        yield write
    finally:
        if path:
            os.close(descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[os.write(descriptor, left) :]


async def _unattended(work: Callable[..., T], *args: Any) -> T:
    """In a thread that Ctrl-C does not wait for, since a pager may never read on."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work(*args))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
