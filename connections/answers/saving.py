"""A file that appears whole, or not at all."""

import os
import secrets
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

from ...config.errors import Failure, Invalid
from ...engine.threads import in_thread
from ...state.files import sync_path

Write = Callable[[bytes], Awaitable[None]]


@asynccontextmanager
async def whole_file(path: Path) -> AsyncIterator[Write]:
    """Enter it before the query, so that a wrong path wastes no time."""
    target = Path(os.path.realpath(path))  # a link stays one
    with _naming(path):
        if target.exists() and not target.is_file():
            raise Invalid(f"cannot replace {path}, which is not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".headrace-{secrets.token_hex(6)}.part")
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        file = open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666), "wb")  # noqa: SIM115

    async def write(data: bytes) -> None:
        with _naming(path):
            await in_thread(file.write, data)

    try:
        yield write
        with _naming(path):
            await in_thread(_finish, file, mode)
            draft.replace(target)
            sync_path(target.parent)
    finally:
        draft.unlink(missing_ok=True)
        with suppress(OSError):  # what it still holds is not wanted
            file.close()


def _finish(file: IO[bytes], mode: int | None) -> None:
    file.flush()
    if mode is not None:  # whatever the umask is
        os.fchmod(file.fileno(), mode)
    os.fsync(file.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
