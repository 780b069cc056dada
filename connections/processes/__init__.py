"""Child processes that end with all their descendants, even if Headrace is killed.

Each runs under a keeper (see `keeper.py`) in a session of its own, out of the terminal's reach.
"""

import asyncio
import marshal
import os
import signal
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

from ...config.errors import Failure
from .output import Line, Pipe

__all__ = ["Line", "Process", "ending", "minimal_environment", "started"]

GRACE_SECONDS = 5.0
KEEPER = Path(__file__).with_name("keeper.py")
INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"}
    | {"LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
)


def minimal_environment() -> dict[str, str]:
    """What programs need in order to work, and none of the service's secrets."""
    kept = {name: os.environ[name] for name in os.environ if name in INHERITED or name[:3] == "LC_"}
    return {"PATH": os.defpath, **kept}


def ending(code: int) -> str:
    """`exited with code 3`, or `was ended by SIGKILL`."""
    if code >= 0:
        return f"exited with code {code}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was ended by {names.get(-code, f'signal {-code}')}"


class Process:
    def __init__(
        self, name: str, keeper: asyncio.subprocess.Process, line: socket.socket, pipes: list[Pipe]
    ) -> None:
        self._name, self._line, self._pipes = name, line, pipes
        self._unread: deque[Line] = deque()
        self._news = asyncio.Event()
        self._reports = asyncio.create_task(self._watch(keeper))

    async def lines(self) -> AsyncIterator[Line]:
        """All that it prints, until its tree has ended. It is held up while nobody reads.

        After a cancellation, a new call goes on where the last one stopped.
        """
        while True:
            while self._unread:
                yield self._unread.popleft()
            if not (pipes := [pipe for pipe in self._pipes if not pipe.exhausted]):
                return
            await self._readable(pipes)
            for pipe in pipes:
                self._unread.extend(pipe.read(last=self._reports.done()))

    async def wait(self) -> int:
        """The exit code, or minus the signal's number. By then no descendant is left."""
        reports = await asyncio.shield(self._reports)
        if "errno" in reports:
            raise Failure(f"{self._name} cannot be run: {os.strerror(reports['errno'])}")
        return reports["code"]

    def terminate(self) -> None:
        """Begin to end the tree: SIGTERM now, and SIGKILL after the grace period."""
        with suppress(OSError):
            self._line.send(b".")

    def kill(self) -> None:
        """Begin to end the tree with SIGKILL."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    async def _readable(self, pipes: list[Pipe]) -> None:
        if self._reports.done():
            return
        loop = asyncio.get_running_loop()
        self._news.clear()
        for pipe in pipes:
            loop.add_reader(pipe.descriptor, self._news.set)
        try:
            await self._news.wait()
        finally:
            for pipe in pipes:
                loop.remove_reader(pipe.descriptor)

    async def _watch(self, keeper: asyncio.subprocess.Process) -> dict[str, int]:
        code, said = await keeper.wait(), []
        with suppress(OSError):
            said = self._line.recv(4096).decode().splitlines()
        reports = {what: int(number) for what, number in map(str.split, said)}
        if code and "pid" in reports:  # The keeper itself was killed.
            with suppress(OSError):
                os.killpg(reports["pid"], signal.SIGKILL)
        self._news.set()
        return {"code": code or -signal.SIGKILL, **reports}

    async def _end(self) -> None:
        self.terminate()
        try:
            await asyncio.shield(self._reports)
        except asyncio.CancelledError:
            self.kill()
            await asyncio.shield(self._reports)
            raise


@asynccontextmanager
async def started(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    pass_fds: Sequence[int] = (),
    grace: float = GRACE_SECONDS,
) -> AsyncIterator[Process]:
    """Run a command with no input. Its tree ends when it does, or else when the block is left."""
    arguments = [*map(str, command)]
    environment = {str(name): str(value) for name, value in env.items()}
    if any("\0" in text for text in (*arguments, *environment, *environment.values())):
        raise Failure("a command or an environment variable cannot hold a NUL character")
    if wrong := [name for name in environment if not name or "=" in name]:
        raise Failure(f"{wrong[0]!r} cannot be the name of an environment variable")
    with ExitStack() as ours:
        with ExitStack() as theirs:
            line, far_end = socket.socketpair()
            ours.enter_context(line).setblocking(False)
            theirs.enter_context(far_end)
            (out, stdout), (err, stderr) = _pipe(ours, theirs), _pipe(ours, theirs)
            keeper = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", str(KEEPER), str(far_end.fileno())),
                stdin=DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd,
                env=minimal_environment(),
                pass_fds=(far_end.fileno(), *pass_fds),
                start_new_session=True,
            )
        process = Process(arguments[0], keeper, line, [Pipe("stdout", out), Pipe("stderr", err)])
        try:
            order = marshal.dumps((arguments, environment, [*pass_fds], grace))
            await asyncio.get_running_loop().sock_sendall(line, len(order).to_bytes(8) + order)
        except BaseException:
            process.kill()
            await process._end()
            raise
        try:
            yield process
        finally:
            await process._end()


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[int, int]:
    reading, writing = os.pipe()
    ours.callback(os.close, reading)
    theirs.callback(os.close, writing)
    return reading, writing
