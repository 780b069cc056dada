"""The sidecar that tells a reader how the `csv` sink wrote a remote file."""

import asyncio
import errno
import io
import posixpath
from pathlib import PurePosixPath

from ...config.errors import Halt
from ...formats.options import Format, format_of_name
from ...formats.sidecar import Dialect, Journal, sidecar_of, targets_of
from . import Remote

MAX_SIDECAR_BYTES = 64 << 20


def sidecar_key(target: str) -> str:
    return str(sidecar_of(PurePosixPath(target)))


async def stored_dialect(remote: Remote, target: str) -> Dialect | None:
    """Raises `Replaced`, or `OSError` for a sidecar that is there and cannot be used."""
    key = sidecar_key(target)
    try:
        entry = await remote.stat(key)
    except OSError:  # a key that may not list is refused what is missing; a name may be too long
        return None
    if not entry:
        return None
    if entry.size > MAX_SIDECAR_BYTES:
        raise OSError(errno.EFBIG, f"{key} is larger than {MAX_SIDECAR_BYTES >> 20} MiB", key)
    await remote.download(entry, content := io.BytesIO())
    try:
        return Journal(key, content.getvalue()).dialect
    except Halt as error:
        raise OSError(errno.EINVAL, str(error), key) from None


class Dialects:
    """For files that are already listed: a sidecar is uploaded first, so no answer goes stale."""

    def __init__(self, remote: Remote, kind: Format | None) -> None:
        self._remote, self._kind = remote, kind
        self._shared: dict[str, Dialect | None] = {}
        self._turn = asyncio.Lock()

    async def of(self, key: str) -> Dialect | None:
        if (self._kind or format_of_name(posixpath.basename(key))) not in (None, "csv", "tsv"):
            return None
        for target in map(str, targets_of(PurePosixPath(key))):
            async with self._turn:
                if target not in self._shared:
                    self._shared[target] = await stored_dialect(self._remote, target)
            if (dialect := self._shared[target]) and dialect.mode == "segments":
                return dialect
        return await stored_dialect(self._remote, key)
