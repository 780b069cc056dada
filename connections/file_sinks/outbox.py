"""Taking committed files from a local spool to their server.

A file stays in the outbox until the server has it, so the folder itself is the list of what is
left to do. A segment's name is random in part: a file of that name can only be our own upload.
"""

import hashlib
import posixpath
from contextlib import suppress
from pathlib import Path

from ...config.errors import Halt
from ...config.remotes import Address, S3Connection
from ...engine.threads import in_thread
from ...formats.sidecar import Dialect, snapshot_of
from ...state.files import sync_path
from ..remote import Remote, Replaced
from ..remote.dialects import sidecar_key, stored_dialect


def spool_of(address: Address, state: Path) -> Path:
    """The local file that stands in for a remote one. Logins may change without moving it."""
    server = address.server
    endpoint = (server.endpoint or "").rstrip("/") if isinstance(server, S3Connection) else ""
    digest = hashlib.sha256(f"{endpoint} {address}".encode()).hexdigest()[:24]
    return state / "spools" / digest / posixpath.basename(address.key)


class Outbox:
    def __init__(
        self, folder: Path, address: Address, remote: Remote, dialect: Dialect | None
    ) -> None:
        self._folder, self._address, self._remote = folder, address, remote
        self._dialect = dialect

    async def resume(self) -> None:
        """Finish what the last writer left. No new rows are taken until the server answers."""
        await self._remote.stat(self._address.key)
        await self.send()

    async def send(self) -> None:
        if waiting := await in_thread(self._waiting):
            await self._describe()
        for file in waiting:
            key, status = self._key_of(file), file.stat()
            # The same for each try, which so takes over the last one's temporary file.
            token = f"{status.st_ino:x}{status.st_mtime_ns:x}"
            try:
                await self._remote.upload(
                    file, key, overwrite=key == self._address.key, token=token
                )
            except FileExistsError:
                await self._require_ours(key, status.st_size)
            await in_thread(self._discard, file)

    async def _describe(self) -> None:
        """Before the files, lest one be read without it. Whoever collects them may take it too."""
        if not (dialect := self._dialect):
            return
        with suppress(Replaced):
            if await stored_dialect(self._remote, self._address.key) == dialect:
                return
        sidecar = self._folder.with_name(f"{self._folder.name}.sidecar")
        await in_thread(sidecar.write_bytes, snapshot_of({"dialect": dialect.stored()}))
        key = sidecar_key(self._address.key)
        await self._remote.upload(sidecar, key, overwrite=True, token="new")

    def _waiting(self) -> list[Path]:
        return sorted(path for path in self._folder.rglob("*") if path.is_file())

    def _key_of(self, file: Path) -> str:
        folder = self._address.key.removesuffix(posixpath.basename(self._address.key))
        return f"{folder}{file.relative_to(self._folder)}"

    async def _require_ours(self, key: str, size: int) -> None:
        found = await self._remote.stat(key)
        if found and found.size != size:
            url = self._address.server.url_of(key)
            raise Halt(f"{url} is not the file that Headrace has to put there; move it away")

    def _discard(self, file: Path) -> None:
        file.unlink()
        sync_path(file.parent)
        with suppress(OSError):  # the first folder that is not empty
            for folder in file.relative_to(self._folder).parents[:-1]:
                (self._folder / folder).rmdir()
