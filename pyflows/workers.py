"""The service's side of the fork servers. One starts when it is needed, and leaves when idle."""

import asyncio
import marshal
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable, Hashable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..connections.processes import GRACE_SECONDS, ending
from ..connections.processes.output import Line, Pipe
from ..engine.threads import to_the_end
from .server import Setup

LOAD_SECONDS = 30.0
COMMAND = (sys.executable, "-P", "-u", "-c", "from headrace.pyflows.server import main; main()")

Hear = Callable[[Line], Awaitable[None]]

_servers: dict[Hashable, socket.socket] = {}
_lock = threading.Lock()


class Server(NamedTuple):
    key: Hashable
    """Servers with the same one are interchangeable."""
    root: Path
    setup: Callable[[], Setup]


class Lost(Exception):
    """The worker ended without an answer."""


class Worker:
    """A fork, and our ends of its descriptors. Closing them kills its tree."""

    def __init__(self, server: Server, quiet: bool = False) -> None:
        self._reports = b""
        self._news = asyncio.Event()
        self.stays = False
        """It will take another order."""
        with ExitStack() as ours, ExitStack() as theirs:
            self._line, line = socket.socketpair()
            self._channel, channel = socket.socketpair()
            for near, far in (self._line, line), (self._channel, channel):
                ours.enter_context(near)
                theirs.enter_context(far)
            if quiet:
                output = os.open(os.devnull, os.O_WRONLY)
            else:
                self._output, output = os.pipe()
                ours.callback(os.close, self._output)
            theirs.callback(os.close, output)
            no_command = marshal.dumps(([], {}, [], GRACE_SECONDS))
            self._line.sendall(len(no_command).to_bytes(8) + no_command)
            _request(server, [line.fileno(), channel.fileno(), output])
            self.close = ours.pop_all().close

    def has_ended(self) -> bool:
        with suppress(BlockingIOError):
            while part := _receive(self._line):
                self._reports += part
            return True
        return False

    async def run(self, order: object, hear: Hear) -> Any:
        """Unless the worker stays, its whole tree has ended by the end of this, however it ends."""
        self.stays, pipe = False, Pipe("stdout", self._output)
        self._channel.setblocking(False)
        received = bytearray()

        def is_answered() -> bool:
            with suppress(BlockingIOError):
                while not _is_whole(received) and (part := _receive(self._channel)):
                    received.extend(part)
                return True
            return False

        try:
            with suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(self._channel, pickle.dumps(order))
            await self._relay(pipe, hear, self._channel, is_answered)
            answer, self.stays = (
                pickle.loads(received[8:]) if _is_whole(received) else (None, False)
            )
            if not self.stays:
                await self._relay(pipe, hear, self._line, self.has_ended)
        except BaseException:
            # Until it has reported, the server is still importing, and no task has begun.
            if not self.has_ended() and self._reports:
                with suppress(OSError):
                    self._line.send(b".")
                last_words = self._relay(pipe, hear, self._line, self.has_ended)
                await to_the_end(asyncio.ensure_future(last_words))
            raise
        finally:
            for line in pipe.read(last=True):
                await hear(line)
        if answer is None:
            raise self._lost()
        return answer

    async def _relay(
        self, pipe: Pipe, hear: Hear, awaited: socket.socket, is_done: Callable[[], bool]
    ) -> None:
        loop = asyncio.get_running_loop()
        while not is_done():
            descriptors = [awaited.fileno(), *([] if pipe.exhausted else [pipe.descriptor])]
            self._news.clear()
            for each in descriptors:
                loop.add_reader(each, self._news.set)
            try:
                await self._news.wait()
            finally:
                for each in descriptors:
                    loop.remove_reader(each)
            for line in () if pipe.exhausted else pipe.read(last=False):
                await hear(line)

    def _lost(self) -> Lost:
        reports = dict(map(bytes.split, self._reports.splitlines()))
        if b"code" not in reports:
            return Lost("was killed")
        return Lost(ending(int(reports[b"code"])))

    def ask(self, order: object) -> Any:
        """It blocks."""
        with suppress(ConnectionError, EOFError), self._channel.makefile("rb") as channel:
            self._channel.sendall(pickle.dumps(order))
            channel.read(8)
            return pickle.load(channel)[0]
        with suppress(ConnectionError), self._line.makefile("rb") as line:
            self._reports = line.read()
        raise self._lost()


def _receive(source: socket.socket) -> bytes:
    try:
        return source.recv(1 << 16, socket.MSG_DONTWAIT)
    except ConnectionError:
        return b""


def _is_whole(message: bytearray) -> bool:
    return len(message) >= 8 + int.from_bytes(message[:8])


def _request(server: Server, descriptors: list[int]) -> None:
    with _lock:
        if control := _servers.get(server.key):
            with suppress(ConnectionError, BlockingIOError):  # it is leaving, or far behind
                socket.send_fds(control, [b"."], descriptors)
                return
        control, far_end = socket.socketpair()
        with far_end:
            control.setblocking(False)
            socket.send_fds(control, [b"."], descriptors)
            process = _start(server, far_end.fileno())
        _servers[server.key] = control
    threading.Thread(target=_reap, args=(server.key, control, process), daemon=True).start()


def _start(server: Server, control: int) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as setup:
        pickle.dump(server.setup(), setup)
        setup.seek(0)
        return subprocess.Popen(
            [*COMMAND, str(control)],
            stdin=setup,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=server.root,
            # With one seed, a loop over a set makes the same graph in every process.
            env=os.environ | {"PYTHONHASHSEED": "0"},
            pass_fds=[control],
            start_new_session=True,
        )


def _reap(key: Hashable, control: socket.socket, process: subprocess.Popen[bytes]) -> None:
    process.wait()
    with _lock, control:
        if _servers.get(key) is control:
            del _servers[key]
