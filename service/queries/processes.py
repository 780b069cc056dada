"""The processes of queries. One stays for a while, since starting takes longer than most
queries."""

import asyncio
import logging
import os
import pickle
import shutil
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import psutil

from ...config.errors import Outage
from ...connections.processes import ending, started
from ...engine.threads import in_thread
from .order import TOO_LITTLE_DISK, TOO_MUCH_MEMORY, Frame, Order, framed

IDLE_SECONDS = 60

log = logging.getLogger("headrace")


class Worker:
    def __init__(self) -> None:
        self.is_free = False
        """It has answered, and can take another order."""
        self._stack = AsyncExitStack()
        self._said: deque[str] = deque(maxlen=30)

    async def start(self, root: Path) -> Self:
        async with AsyncExitStack() as stack:
            ours, theirs = socket.socketpair()
            with theirs:
                self.reader, self.writer = await asyncio.open_connection(sock=ours)
                stack.enter_context(closing(self.writer))
                # With -P, no file of the project is taken for a module.
                command = sys.executable, "-P", "-m", __package__, str(theirs.fileno())
                starting = started(command, cwd=root, env=os.environ, pass_fds=[theirs.fileno()])
                self.process = await stack.enter_async_context(starting)
            self._hearing = asyncio.create_task(self._hear())
            stack.push_async_callback(self._stop_hearing)
            self._stack = stack.pop_all()
        return self

    async def _hear(self) -> None:
        async for line in self.process.lines():
            self._said.append(line.text)

    async def _stop_hearing(self) -> None:
        self._hearing.cancel()
        await asyncio.wait([self._hearing])

    async def close(self) -> None:
        await self._stack.aclose()

    async def why_it_ended(self, order: Order) -> str:
        await asyncio.wait([self._hearing])
        if (code := await self.process.wait()) == TOO_MUCH_MEMORY:
            return f"the query was stopped, as it took over {order.most_memory >> 20} MiB of memory"
        if code == TOO_LITTLE_DISK:
            return "the query was stopped, as the disk of the state folder is nearly full"
        log.error("a query's process %s: %s", ending(code), "\n".join(self._said))
        return f"the query's process {ending(code)}; see the log"


_idle: dict[Worker, asyncio.Task[None]] = {}
"""One at most."""


@asynccontextmanager
async def working_on(order: Order, state_folder: Path) -> AsyncIterator[Worker]:
    async with AsyncExitStack() as stack:
        scratch = await in_thread(_new_scratch, state_folder / "queries")
        stack.push_async_callback(in_thread, shutil.rmtree, scratch, ignore_errors=True)
        if worker := next((each for each in _idle if not each.reader.at_eof()), None):
            _idle.pop(worker).cancel()
        worker = worker or await Worker().start(order.reach.root)
        stack.push_async_callback(_dismiss, worker)
        worker.is_free, order = False, replace(order, reach=replace(order.reach, scratch=scratch))
        worker.writer.write(framed(Frame.ORDER, pickle.dumps(order)))
        yield worker


async def _dismiss(worker: Worker) -> None:
    if worker.is_free and not _idle:
        _idle[worker] = asyncio.create_task(_rest(worker))
    else:
        await worker.close()


async def _rest(worker: Worker) -> None:
    try:
        await asyncio.sleep(IDLE_SECONDS)
    finally:
        if _idle.get(worker) is asyncio.current_task():
            del _idle[worker]
            await worker.close()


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
    since = psutil.Process().create_time()
    for folder in parent.glob("[0-9]*-*"):
        owner = int(folder.name.partition("-")[0])
        was_ours = owner == os.getpid() and folder.stat().st_mtime < since
        if was_ours or not psutil.pid_exists(owner):
            shutil.rmtree(folder, ignore_errors=True)
