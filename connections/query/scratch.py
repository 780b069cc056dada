"""The folder in which one query's rows wait."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...config.errors import Outage

PREFIX, LOCK = "headrace-query-", "lock"


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A process that is killed leaves its own behind, for the next query to remove."""
    parent = parent or Path(tempfile.gettempdir())
    with ExitStack() as stack:
        try:
            _remove_abandoned(parent)
            temporary = tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent)
            lock = stack.enter_context(open(Path(temporary.name, "new"), "wb"))
            folder = Path(stack.enter_context(temporary))  # it is removed while still locked
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(folder / LOCK)  # so that it is never seen unlocked
        except OSError as error:
            raise Outage(f"cannot hold rows in {parent}: {error.strerror}") from None
        yield folder


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        if _is_ours(folder):
            with suppress(OSError), open(folder / LOCK, "r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


def _is_ours(folder: Path) -> bool:
    """The system's folder for temporary files is shared between users."""
    with suppress(OSError):
        return folder.lstat().st_uid == os.geteuid()
    return False
