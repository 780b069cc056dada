"""Files on another machine. SFTP and S3 give the same few operations.

Every request has a time-out. Trouble with the server or the login is an `Outage`, after which the
next call connects again. Trouble with one file is an `OSError`, as it would be on a disk.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from ...config.remotes import FileServer, SftpConnection


class Entry(NamedTuple):
    """One version of a file."""

    key: str
    size: int
    modified: int
    """Nanoseconds since 1970, by the server's clock."""
    tag: str = ""
    """S3's ETag. SFTP has none, so a change that keeps the size and the second goes unseen."""


class Replaced(Exception):
    """The file is gone, or is no longer the version that was asked for."""


class Remote(Protocol):
    """Calls may overlap."""

    def list(self, prefix: str, deep: bool) -> AsyncIterator[list[Entry]]:
        """In pages: the files in a folder, and with `deep` those below it.

        A listing that fails raises. On SFTP, so does a folder that is missing.
        """

    async def stat(self, key: str) -> Entry | None: ...

    async def download(self, entry: Entry, into: IO[bytes]) -> None:
        """Raises `Replaced` unless all that it wrote is of that version."""

    async def upload(self, source: Path, key: str, overwrite: bool) -> None:
        """The file appears whole, in folders that are made as needed. Raises FileExistsError."""

    async def move(self, entry: Entry, key: str) -> None:
        """Raises `Replaced`, or FileExistsError: it never overwrites."""

    async def delete(self, entry: Entry) -> None:
        """Raises `Replaced`."""

    async def aclose(self) -> None: ...


@asynccontextmanager
async def open_remote(server: FileServer) -> AsyncIterator[Remote]:
    """It connects on first use."""
    remote: Remote
    if isinstance(server, SftpConnection):
        from .sftp import Sftp

        remote = Sftp(server)
    else:
        from .s3 import S3

        remote = S3(server)
    async with aclosing(remote):
        yield remote
