"""SFTP, through asyncssh. Nothing is taken from the user's SSH configuration, agent or keys."""

import asyncio
import errno
import posixpath
import secrets
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

import asyncssh

from ...config.errors import Halt, Outage
from ...config.remotes import SftpConnection
from ...engine.threads import in_thread
from . import Entry, Replaced

PART_BYTES = 4 << 20
PAGE = 1000

Name = asyncssh.SFTPName[str]


class _HostCheck(asyncssh.SSHClient):
    """Asked about a host key that no file lists."""

    def __init__(self, trusted: list[str]) -> None:
        self._trusted = {word for each in trusted for word in each.split()}
        self.refused: str | None = None

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        if self._trusted & {key.get_fingerprint(), key.export_public_key().split()[1].decode()}:
            return True
        self.refused = key.get_fingerprint()
        return False


class Sftp:
    def __init__(self, server: SftpConnection) -> None:
        self._server = server
        self._connection: asyncssh.SSHClientConnection | None = None
        self._client: asyncssh.SFTPClient | None = None
        self._connecting = asyncio.Lock()

    async def aclose(self) -> None:
        if self._connection:
            self._connection.abort()
        self._connection = self._client = None

    async def _connect(self) -> asyncssh.SFTPClient:
        server, check = self._server, _HostCheck(self._server.host_key)
        known = server.known_hosts or Path("~/.ssh/known_hosts").expanduser()
        try:
            text = server.key or (server.key_file and server.key_file.read_text())
            keys = [asyncssh.import_private_key(text, server.passphrase)] if text else None
            listed = server.known_hosts or (not server.host_key and known.exists())
            hosts = asyncssh.import_known_hosts(known.read_text() if listed else "")
        except (OSError, ValueError) as error:
            raise Halt(f"cannot load the keys for {server}: {error}") from None
        try:
            self._connection = await asyncssh.connect(
                *server.address,
                username=server.login[0],
                password=server.login[1] or None,
                client_keys=keys,
                known_hosts=hosts,
                client_factory=lambda: check,
                config=None,
                agent_path=None,
                gss_host=None,
                keepalive_interval=server.timeout / 2,
            )
        except asyncssh.HostKeyNotVerifiable:
            raise Halt(
                f"{server} has a host key that is not known. Ask its operator whether it is "
                f"{check.refused}; if so, give that to the connection as hostKey"
            ) from None
        return await self._connection.start_sftp_client(path_errors="surrogateescape")

    @asynccontextmanager
    async def _request(self, key: str) -> AsyncIterator[asyncssh.SFTPClient]:
        server = self._server
        try:
            async with asyncio.timeout(server.timeout):
                async with self._connecting:
                    self._client = client = self._client or await self._connect()
                yield client
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", key) from None
        except asyncssh.SFTPPermissionDenied:
            raise PermissionError(errno.EACCES, "Permission denied", key) from None
        except asyncssh.SFTPFailure as error:
            raise OSError(errno.EIO, f"the server answered: {error.reason}", key) from None
        except (asyncssh.Error, OSError) as error:
            await self.aclose()
            late = isinstance(error, TimeoutError)
            raise Outage(f"{server}: {'it did not answer in time' if late else error}") from None

    async def list(self, prefix: str, deep: bool) -> AsyncIterator[list[Entry]]:
        folders = [prefix]
        while folders:
            folder, seen = folders.pop(), set()
            async with self._request(folder) as client:
                names = client.scandir(folder or ".")
            while page := await self._page(folder, names):
                entries: list[Entry] = []
                for name in page:
                    if name.filename in seen:  # reading a folder may give a name twice
                        continue
                    seen.add(name.filename)
                    key = posixpath.join(folder, name.filename)
                    mode = name.attrs.permissions or 0
                    if stat.S_ISLNK(mode):
                        entries += filter(None, [await self.stat(key)])
                    elif stat.S_ISREG(mode):
                        entries.append(_entry(key, name.attrs))
                    elif deep and stat.S_ISDIR(mode) and name.filename not in (".", ".."):
                        folders.append(key)
                yield entries

    async def _page(self, folder: str, names: AsyncIterator[Name]) -> tuple[Name, ...]:
        page = []
        async with self._request(folder):
            async for name in names:
                page.append(name)
                if len(page) == PAGE:
                    break
        return tuple(page)

    async def stat(self, key: str) -> Entry | None:
        try:
            async with self._request(key) as client:
                found = await client.stat(key)
        except FileNotFoundError:
            return None
        return _entry(key, found) if stat.S_ISREG(found.permissions or 0) else None

    async def download(self, entry: Entry, into: IO[bytes]) -> None:
        key = entry.key
        try:
            async with self._request(key) as client:
                file = await client.open(key, "rb")
        except FileNotFoundError:
            raise Replaced from None
        try:
            for start in range(0, entry.size, PART_BYTES):
                wanted = min(PART_BYTES, entry.size - start)
                async with self._request(key):
                    part: bytes = await file.read(wanted, start)
                if len(part) != wanted:
                    raise Replaced
                await in_thread(into.write, part)
            async with self._request(key):
                if _entry(key, await file.stat()) != entry:
                    raise Replaced
        finally:
            await self._close(file, key)

    async def _close(self, file: asyncssh.SFTPClientFile, key: str) -> None:
        if self._client:
            async with self._request(key):
                await file.close()

    async def upload(self, source: Path, key: str, overwrite: bool) -> None:
        folder, name = posixpath.split(key)
        staging = posixpath.join(folder, f".{name}.{secrets.token_hex(6)}.part")
        async with self._request(key) as client:
            await client.makedirs(folder or ".", exist_ok=True)
            file = await client.open(staging, "xb")
        try:
            with source.open("rb") as content:
                while part := await in_thread(content.read, PART_BYTES):
                    async with self._request(key):
                        await file.write(part)
            async with self._request(key):
                with suppress(asyncssh.SFTPOpUnsupported):
                    await file.fsync()
                await file.close()
            await self._rename(staging, key, overwrite)
        except OSError:
            await self._close(file, key)
            async with self._request(key) as client:
                await client.remove(staging)
            raise

    async def _rename(self, old: str, new: str, overwrite: bool) -> None:
        try:
            async with self._request(new) as client:
                await (client.posix_rename if overwrite else client.rename)(old, new)
        except OSError:
            if not overwrite and await self.stat(new):  # the protocol has no code for this
                raise FileExistsError(errno.EEXIST, "File exists", new) from None
            raise

    async def move(self, entry: Entry, key: str) -> None:
        async with self._request(key) as client:
            await client.makedirs(posixpath.dirname(key) or ".", exist_ok=True)
        if await self.stat(entry.key) != entry:
            raise Replaced
        await self._rename(entry.key, key, overwrite=False)

    async def delete(self, entry: Entry) -> None:
        if await self.stat(entry.key) != entry:
            raise Replaced
        async with self._request(entry.key) as client:
            await client.remove(entry.key)


def _entry(key: str, attributes: asyncssh.SFTPAttrs) -> Entry:
    return Entry(key, attributes.size or 0, (attributes.mtime or 0) * 10**9)
