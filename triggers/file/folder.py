"""The files that a pattern matches, whether they are finished, and clearing them away."""

import fcntl
import glob
import logging
import os
import signal
import stat
import threading
import time
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ...config.errors import Halt
from ...formats.files import printable_name
from ...formats.options import format_of_name
from . import FileTrigger
from .clearing import HOLDER, Taken

MARKER = ".done"
TEMPORARY = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".swp", "~", MARKER)
UNFINISHED_FACTOR = 3


class Stamp(NamedTuple):
    """It changes whenever the content may have: unlike `modified`, nobody can set `changed`."""

    modified: int
    changed: int
    size: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)


class Found(NamedTuple):
    stamp: Stamp
    name: str
    """For people and streams. Relative to the project, if the pattern is."""
    path: str


class Folder:
    def __init__(self, trigger: FileTrigger, root: Path) -> None:
        self._trigger, self._root = trigger, root
        self._first_seen: dict[Found, float] = {}
        self._clearing = threading.Lock()
        self._unfinished: set[Taken] = set()
        self._has_scanned = False

    @property
    def _pattern(self) -> Path:
        """A folder stands for the files in it. It may be made at any time."""
        path = Path(self._trigger.path)
        return path / "*" if os.path.isdir(self._root / path) else path

    @property
    def base(self) -> Path:
        """The folder above the first wildcard."""
        fixed = takewhile(lambda part: glob.escape(part) == part, self._pattern.parts[:-1])
        return self._root.joinpath(*fixed)

    @property
    def nested(self) -> bool:
        return (self._root / self._pattern).parent != self.base or self._pattern.name == "**"

    def scan(self) -> list[Found]:
        """Oldest first."""
        with os.scandir(self.base):  # glob would take a folder that it cannot list for an empty one
            pass
        moved, found = self._moved_prefixes(), set()
        self._resume_clearing()
        for name in glob.iglob(str(self._pattern), root_dir=self._root, recursive=True):
            path = os.path.join(self._root, name)
            if not _is_temporary(name) and not path.startswith(moved) and (stamp := _stamp(path)):
                found.add(Found(stamp, printable_name(os.path.normpath(name)), path))
        return sorted(found)

    def _moved_prefixes(self) -> tuple[str, ...]:
        """How the pattern would spell the folder of moved files, if it can reach into it."""
        if not self._trigger.move_to:
            return ()
        base, moved = self.base.resolve(), self._trigger.move_to.resolve()
        if moved == base:
            raise Halt(f"moveTo is {base}, the folder that is read; name another")
        return (f"{self.base / moved.relative_to(base)}/",) if base in moved.parents else ()

    def complete(self, files: list[Found]) -> list[Found]:
        self._first_seen = {file: self._first_seen.get(file, time.monotonic()) for file in files}
        return [file for file in files if self._is_complete(file)]

    def _is_complete(self, file: Found) -> bool:
        if self._trigger.ready == "settled":
            return self._has_settled(file)
        return self._trigger.ready == "renamed" or _is_marked(file)

    def _has_settled(self, file: Found) -> bool:
        trigger = self._trigger
        # The second clock is for a file server whose own runs ahead.
        quiet = max(
            time.time() - file.stamp.changed / 1e9, time.monotonic() - self._first_seen[file]
        )
        if quiet < trigger.settle:
            return False
        try:
            with open(file.path, "rb", buffering=0) as handle:
                if _is_open_for_writing(handle.fileno()):
                    return False
                finished = ends_a_line(handle.fileno(), file.stamp.size)
        except OSError:
            return True  # reading it will say what is wrong
        kind = trigger.format or format_of_name(file.name)
        by_line = kind not in ("json", "bytes") and not file.name.endswith(".gz")
        return finished or not by_line or quiet >= UNFINISHED_FACTOR * trigger.settle

    def clear(self, file: Found) -> None:
        """Move or delete a file, if it is still the version that was committed."""
        stamp = file.stamp
        taken = Taken.of(Path(file.path), stamp.modified, stamp.size, stamp.inode)
        if destination := self._destination(taken):
            # If this fails, the file is still where people look for it.
            destination.parent.mkdir(parents=True, exist_ok=True)
        with self._clearing:
            self._unfinished.add(taken)
            if not taken.exists() and _stamp(file.path) == stamp:
                taken.take()
            self._finish(taken)

    def _destination(self, taken: Taken) -> Path | None:
        move_to = self._trigger.move_to
        return move_to / os.path.relpath(taken.origin, self.base) if move_to else None

    def _finish(self, taken: Taken) -> None:
        destination = self._destination(taken)
        if (destination or self._trigger.after == "delete") and taken.is_as_meant():
            # Beside a newer file, the marker may be that one's.
            if self._trigger.ready == "marker" and not os.path.lexists(taken.origin):
                Path(f"{taken.origin}{MARKER}").unlink(missing_ok=True)
            if destination:
                taken.move(destination)
            else:
                taken.path.unlink()
        elif taken.exists():
            taken.put_back()
        if not taken.exists():
            taken.tidy()
            self._unfinished.discard(taken)

    def _resume_clearing(self) -> None:
        """Finish what a crash, a failure or a name in use has left undone."""
        with self._clearing:
            left = set() if self._has_scanned else self._left_by_crash()
            self._has_scanned = True
            for taken in left | self._unfinished:
                self._unfinished.add(taken)
                try:
                    self._finish(taken)
                except OSError as error:
                    if taken in left:
                        log = logging.getLogger("headrace")
                        log.warning("%s cannot be cleared away: %s", taken.path, error.strerror)

    def _left_by_crash(self) -> set[Taken]:
        pattern = self._pattern / "*" if self._pattern.name == "**" else self._pattern
        hidden = pattern.parent / f"{HOLDER}*" / pattern.name
        names = glob.iglob(str(hidden), root_dir=self._root, recursive=True)
        return {Taken(self._root / name) for name in names}


def ends_a_line(descriptor: int, size: int) -> bool:
    ending = os.pread(descriptor, 2, max(0, size - 2))
    return ending.removesuffix(b"\0").endswith((b"\n", b"\r"))  # the NUL is UTF-16's


def _is_temporary(name: str) -> bool:
    return name.lower().endswith(TEMPORARY) or os.path.basename(name).startswith((".", "~$"))


def _stamp(path: str) -> Stamp | None:
    """Of a file with something in it."""
    try:
        status = os.stat(path)
    except OSError as error:
        if isinstance(error, FileNotFoundError) or os.path.islink(path):
            return None
        raise
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) and status.st_size else None


def _is_marked(file: Found) -> bool:
    """A marker that is older than the content was left by an earlier version."""
    try:
        marked = os.stat(file.path + MARKER).st_ctime_ns
    except OSError:
        return False
    return marked >= min(file.stamp.modified, file.stamp.changed)


def _is_open_for_writing(descriptor: int) -> bool:
    """Linux refuses a read lease on such a file. It tells only the file's owner, and root."""
    try:
        # If a writer comes while we hold the lease, the default signal would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        # Network file systems refuse every lease in the same way. Their device has no major number.
        return os.major(os.fstat(descriptor).st_dev) != 0 or _grants_leases(descriptor)
    except (OSError, AttributeError):
        pass
    return False


def _grants_leases(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    with open("/proc/self/mountinfo") as mounts:
        own = [line for line in mounts if line.split()[2] == f"0:{os.minor(device)}"]
    return not any(line.partition(" - ")[2].startswith(("nfs", "cifs", "smb")) for line in own)
