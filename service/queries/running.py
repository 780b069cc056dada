"""The queries that are running, and the last that have ended."""

import asyncio
import logging
import os
import pickle
import shutil
import socket
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

import orjson
import psutil

from ...config.errors import Failure, HeadraceError, Invalid, Outage
from ...config.secrets import presentable
from ...connections.processes import Process, ending, started
from ...connections.query import Progress
from ...engine.threads import in_thread
from ..api.operation import Conflict, NotFound
from .order import TOO_LITTLE_DISK, TOO_MUCH_MEMORY, Frame, Order, framed, next_frame

AT_ONCE = 3
REMEMBERED = 100
ERRORS = {Frame.INVALID: Invalid, Frame.FAILURE: Failure, Frame.OUTAGE: Outage}
CANCELLED = "the query was cancelled"

State = Literal["running", "done", "invalid", "failed", "cancelled"]

log = logging.getLogger("headrace")


@dataclass
class Query:
    id: str = ""
    user: str = ""
    subject: str = ""
    started: float = field(default_factory=time.time)
    ended: float | None = None
    state: State = "running"
    error: str | None = None
    progress: Progress = field(default_factory=Progress)
    _process: Process | None = None

    def end(self, state: State, error: str | None = None) -> None:
        """Also while its caller is slow to take the answer."""
        if self.state == "running":
            self.state, self.error, self.ended = state, error, time.time()
        if self._process:
            self._process.terminate()

    async def answer(self, order: Order, state_folder: Path) -> AsyncGenerator[bytes, None]:
        async with _worker(order, state_folder) as (process, reader):
            self._process = process
            try:
                while self.state == "running" and (frame := await next_frame(reader)):
                    match frame:
                        case Frame.PROGRESS, report:
                            self.progress = Progress(**orjson.loads(report))
                        case Frame.DONE, _:
                            return
                        case kind, reason if kind in ERRORS:
                            raise ERRORS[kind](reason.decode())
                        case _, data if data:
                            yield data
            finally:
                self._process = None
            if self.error:
                raise (Conflict if self.state == "cancelled" else Failure)(self.error)
            raise Failure(await _why_it_ended(process, order))


class Queries:
    def __init__(self) -> None:
        self._queries: dict[str, Query] = {}

    def newest_first(self) -> list[Query]:
        return [*reversed(self._queries.values())]

    def find(self, id: str) -> Query:
        if id not in self._queries:
            raise NotFound(f"there is no query {id} among the last {REMEMBERED}")
        return self._queries[id]

    @contextmanager
    def admitted(self, query: Query) -> Iterator[None]:
        """It notes how the query ends."""
        ended = [id for id, each in self._queries.items() if each.ended]
        if query.id in self._queries:
            raise Conflict(f"there is a query {query.id} already")
        if len(self._queries) - len(ended) >= AT_ONCE:
            raise Outage(f"{AT_ONCE} queries are running already; wait for one, or cancel it")
        for id in ended[:-REMEMBERED]:
            del self._queries[id]
        self._queries[query.id] = query
        try:
            yield
            query.end("done")
        except HeadraceError as error:
            query.end(
                "invalid" if isinstance(error, Invalid) else "failed", presentable(str(error))
            )
            raise
        finally:
            query.end("cancelled", CANCELLED)


@asynccontextmanager
async def _worker(
    order: Order, state_folder: Path
) -> AsyncIterator[tuple[Process, asyncio.StreamReader]]:
    async with AsyncExitStack() as stack:
        scratch = await in_thread(_new_scratch, state_folder / "queries")
        stack.push_async_callback(in_thread, shutil.rmtree, scratch, ignore_errors=True)
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours)
            stack.enter_context(closing(writer))
            # With -P, no file of the project is taken for a module.
            command = sys.executable, "-P", "-m", __package__, str(theirs.fileno())
            process = await stack.enter_async_context(
                started(command, cwd=order.reach.root, env=os.environ, pass_fds=[theirs.fileno()])
            )
        order = replace(order, reach=replace(order.reach, scratch=scratch))
        writer.write(framed(Frame.ORDER, pickle.dumps(order)))
        yield process, reader


def _new_scratch(parent: Path) -> Path:
    try:
        _sweep(parent)
        parent.mkdir(exist_ok=True)
        return Path(mkdtemp(prefix=f"{os.getpid()}-", dir=parent))
    except OSError as error:
        raise Outage(f"cannot hold rows in {parent}: {error.strerror}") from None


@cache
def _sweep(parent: Path) -> None:
    """What a crash has left. In a container, the process that crashed had our id."""
    started = psutil.Process().create_time()
    for folder in parent.glob("[0-9]*-*"):
        owner = int(folder.name.partition("-")[0])
        was_ours = owner == os.getpid() and folder.stat().st_mtime < started
        if was_ours or not psutil.pid_exists(owner):
            shutil.rmtree(folder, ignore_errors=True)


async def _why_it_ended(process: Process, order: Order) -> str:
    said = [line.text async for line in process.lines()]
    if (code := await process.wait()) == TOO_MUCH_MEMORY:
        return (
            f"the query was stopped, as it took more than {order.most_memory >> 20} MiB of memory"
        )
    if code == TOO_LITTLE_DISK:
        return "the query was stopped, as the disk of the state folder is nearly full"
    log.error("a query's process %s: %s", ending(code), "\n".join(said[-30:]))
    return f"the query's process {ending(code)}; see the log"
