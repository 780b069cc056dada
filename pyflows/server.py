"""The fork server: it imports a flow once, and forks the workers that run its tasks.

A server without a flow forks to describe one. Each request is three descriptors: the line to a
keeper, which ends the worker's whole tree; a channel for orders and answers; and the output.
"""

import atexit
import faulthandler
import gc
import importlib
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, NoReturn

from ..connections.processes import keeper
from . import loading
from .attempt import Order, perform, prepare
from .modules import Code, Problem, problem_of
from .tracing import Trace
from .values import Packed

LIFE_SECONDS = 600
"""What a module reads when it is imported is never much older than this."""
MOST_GROWTH = 64 << (20 if sys.platform == "darwin" else 10)
"""64 MiB, in the unit of `ru_maxrss`."""


class Setup(NamedTuple):
    code: Code | None
    preload: tuple[str, ...]
    idle_seconds: float
    load_seconds: float


def main() -> NoReturn:
    setup: Setup = pickle.load(sys.stdin.buffer)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    control = socket.socket(fileno=int(sys.argv.pop()))
    control.set_inheritable(False)
    del os.environ["PYTHONHASHSEED"]
    for name in setup.preload:
        with suppress(ImportError):  # the flow's own import will report it
            importlib.import_module(name)
    loaded = setup.code and loading.load(setup.code, setup.load_seconds)
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    life = 0 if isinstance(loaded, Problem) else LIFE_SECONDS
    for line, channel, output in _requests(control, setup.idle_seconds, life):
        if not (pid := os.fork()):
            try:
                control.close()
                _Keeper(line, channel, output, setup, loaded).keep()
            finally:
                os._exit(0)
        with suppress(ProcessLookupError):
            os.setpgid(pid, pid)  # it outlives this server
        for descriptor in line, channel, output:
            os.close(descriptor)
    os.killpg(0, signal.SIGKILL)  # with whatever the module has started
    os._exit(0)


def _requests(control: socket.socket, idle: float, life: float) -> Iterator[list[int]]:
    """Closing one way first loses no request: it is either still read, or its sender is told."""
    end = time.monotonic() + life
    control.settimeout(idle)
    while True:
        try:
            if not (descriptors := socket.recv_fds(control, 1, 3)[1]):
                return
        except TimeoutError:
            control.shutdown(socket.SHUT_RD)
            continue
        if time.monotonic() > end:
            control.shutdown(socket.SHUT_RD)
        yield descriptors


class _Keeper(keeper.Keeper):
    def __init__(
        self, line: int, channel: int, output: int, setup: Setup, loaded: Trace | Problem | None
    ) -> None:
        super().__init__(line)
        self.channel, self.output, self.setup, self.loaded = channel, output, setup, loaded

    def start(self, command: list[str], environment: dict[str, str]) -> None:
        super().start(command, environment)
        os.close(self.channel)
        os.close(self.output)

    def become(self, command: list[str], environment: dict[str, str]) -> None:
        try:
            os.setsid()
            keeper.prctl(keeper.PR_SET_PDEATHSIG, signal.SIGKILL)
            keeper.prctl(keeper.PR_SET_CHILD_SUBREAPER, 1)  # so that it can tell what a task left
            signal.set_wakeup_fd(-1)
            for number in keeper.HEARD:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            self.report("pid", os.getpid())
            os.dup2(self.output, 1)
            os.dup2(self.output, 2)
            os.close(self.line)
            os.set_inheritable(self.channel, False)
            os.set_inheritable(self.output, False)
            faulthandler.enable(self.output, all_threads=False)
            atexit._clear()
            prepare(self.output)
            self._work()
            os._exit(0)
        finally:
            os._exit(1)

    def _work(self) -> None:
        """It takes another order only after one that went well and left no trace."""
        pid, before, largest = os.getpid(), _surroundings(), _size() + MOST_GROWTH
        with open(self.channel, "rb", closefd=False) as orders, open(self.channel, "wb") as answers:
            stays = True
            while stays:
                answer = self._answer(pickle.load(orders))
                if os.getpid() != pid:  # a process that the task forked has returned here
                    return
                stays = isinstance(answer, Packed) and _surroundings() == before
                stays = stays and _size() < largest and _is_childless()
                _flush()
                data = pickle.dumps((answer, stays))
                answers.write(len(data).to_bytes(8) + data)
                answers.flush()
        # As at the end of any program, but without the time that tearing down modules takes.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        _flush()

    def _answer(self, order: Order | Code) -> object:
        if isinstance(order, Code):
            return loading.describe(order, self.setup.load_seconds)
        if not isinstance(self.loaded, Trace):
            return self.loaded
        try:
            return perform(self.loaded, order)
        except BaseException as error:
            return problem_of(error)


def _surroundings() -> object:
    """What a task can change for the next, apart from modules."""
    environment = os.environ._data.copy()  # type: ignore[attr-defined]
    duties = threading.active_count(), atexit._ncallbacks(), signal.getitimer(signal.ITIMER_REAL)
    with suppress(OSError):
        return os.getcwd(), environment, sys.stdout, sys.stderr, duties
    return None


def _size() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _is_childless() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return True
    return False


def _flush() -> None:
    for stream in sys.stdout, sys.stderr:
        with suppress(Exception):
            stream.flush()
