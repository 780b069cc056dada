"""The small program that stands between Headrace and a command, and outlives both.

As a subreaper it inherits every orphan of the command, so a process that daemonises is still its
descendant, and nothing else is. Its one argument is a socket to Headrace. It reads the command
from that; a further byte asks for an orderly end, and a closed socket means that Headrace is gone.

It runs without site-packages, and imports little, because it starts once for every command.
"""

import ctypes
import marshal
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

LINUX = sys.platform == "linux"
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
HEARD = signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP
KILLING_SECONDS = 5
"""After this long, what is left cannot be killed: it is another user's, or stuck in the kernel."""


class Keeper:
    def __init__(self, line: int) -> None:
        self.line = line
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        os.set_inheritable(line, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in HEARD:
            signal.signal(number, lambda *_: None)
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        self.main, self.running, self.asked, self.abandoned = 0, True, False, False

    def keep(self) -> None:
        order = self.receive(int.from_bytes(self.receive(8)))
        command, environment, passed, grace = marshal.loads(order)
        self.start(command, environment)
        for descriptor in passed:
            os.close(descriptor)
        while self.reap() and self.running and not self.asked:
            self.listen(None)
        if self.reap() and not self.abandoned:
            self.send(signal.SIGTERM, signal.SIGCONT)
            self.outwait(grace, lambda: not self.abandoned)
        self.outwait(KILLING_SECONDS, lambda: self.send(signal.SIGKILL))

    def receive(self, count: int) -> bytes:
        received = b""
        while len(received) < count:
            if not (more := os.read(self.line, count - len(received))):
                sys.exit()  # Headrace went away before it had named a command
            received += more
        return received

    def start(self, command: list[str], environment: dict[str, str]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, HEARD)  # or our handler could take the child's
        self.main = os.fork()
        if not self.main:
            self.become(command, environment)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def become(self, command: list[str], environment: dict[str, str]) -> None:
        try:
            os.setsid()
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            for number in *HEARD, signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores the last two
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            self.report("pid", os.getpid())
            os.execvpe(command[0], command, environment)
        except OSError as error:
            self.report("errno", error.errno)
        finally:
            os._exit(127)

    def reap(self) -> bool:
        """True while any descendant lives."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.main and self.running:
                    self.running = False
                    self.report("code", os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return not LINUX and self.send(0)
        return True

    def listen(self, seconds: float | None) -> None:
        sources = select.poll()
        sources.register(self.signals, select.POLLIN)
        if not self.abandoned:
            sources.register(self.line, select.POLLIN)
        for source, _ in sources.poll(seconds and seconds * 1000):
            try:
                heard = os.read(source, 4096)
            except ConnectionError:
                heard = b""
            if source == self.line:
                self.asked, self.abandoned = True, not heard
            elif signal.SIGTERM in heard:
                self.asked = True

    def outwait(self, seconds: float, worthwhile: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while self.reap() and time.monotonic() < deadline and worthwhile():
            self.listen(0.05)

    def send(self, *numbers: int) -> bool:
        """True if any process was there to be signalled."""
        reached = False
        for pid in descendants() if LINUX else [-self.main]:
            with suppress(ProcessLookupError, PermissionError):
                for number in numbers:
                    os.kill(pid, number)
                reached = True
        return reached

    def report(self, what: str, number: int | None) -> None:
        with suppress(ConnectionError):
            os.write(self.line, f"{what} {number}\n".encode())


def prctl(option: int, value: int) -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def descendants() -> list[int]:
    """Parents come first, so that a shell cannot go on to its next command."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


if __name__ == "__main__":
    Keeper(int(sys.argv[1])).keep()
