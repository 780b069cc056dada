"""S3, through obstore. It looks for no credentials unless the connection says `ambient`."""

import errno
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from obstore import exceptions
from obstore.store import S3Store

from ...config.errors import Outage
from ...config.remotes import S3Connection
from ...engine.threads import in_thread
from . import Entry, Replaced

if TYPE_CHECKING:
    from obstore import ObjectMeta

PART_BYTES = 8 << 20
"""The time-out covers all of a request, so large objects go in parts."""
MOST_PARTS = 10_000
PARTS_AT_ONCE = 3
PAGE = 1000


def _store(server: S3Connection) -> S3Store:
    given: dict[str, Any] = {
        "endpoint": server.endpoint,
        "region": server.region,
        "access_key_id": server.access_key_id,
        "secret_access_key": server.secret_access_key,
        "session_token": server.session_token,
        "skip_signature": server.credentials == "anonymous",
        "virtual_hosted_style_request": not server.path_style,
    }
    limit = timedelta(seconds=server.timeout)
    return S3Store(
        server.bucket,
        **{key: value for key, value in given.items() if value is not None},
        client_options={
            "allow_http": (server.endpoint or "").startswith("http:"),
            "timeout": limit,
            "connect_timeout": limit,
        },
        retry_config={"max_retries": 2, "retry_timeout": limit},
    )


class S3:
    def __init__(self, server: S3Connection) -> None:
        self._server, self._store = server, _store(server)

    async def aclose(self) -> None:
        pass

    @contextmanager
    def _request(self, key: str) -> Iterator[None]:
        try:
            yield
        except exceptions.PreconditionError:
            raise Replaced from None
        except exceptions.AlreadyExistsError:
            raise FileExistsError(errno.EEXIST, "File exists", key) from None
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", key) from None
        except exceptions.BaseError as error:
            said = re.search(r"<Code>(\w+)</Code>", str(error))
            raise Outage(
                f"{self._server}: {said[1] if said else str(error).splitlines()[0]}"
            ) from None

    async def list(self, prefix: str, deep: bool) -> AsyncIterator[list[Entry]]:
        with self._request(prefix):
            if deep:
                async for page in self._store.list(prefix or None, chunk_size=PAGE):
                    yield [*map(_entry, page)]
            else:
                found = await self._store.list_with_delimiter_async(prefix or None)
                yield [*map(_entry, found["objects"])]

    async def stat(self, key: str) -> Entry | None:
        try:
            with self._request(key):
                return _entry(await self._store.head_async(key))
        except FileNotFoundError:
            return None

    async def download(self, entry: Entry, into: IO[bytes]) -> None:
        for start in range(0, entry.size, PART_BYTES):
            part = start, min(start + PART_BYTES, entry.size)
            try:
                with self._request(entry.key):
                    answer = await self._store.get_async(
                        entry.key, options={"if_match": entry.tag, "range": part}
                    )
                    data = await answer.bytes_async()
            except FileNotFoundError:
                raise Replaced from None
            await in_thread(into.write, memoryview(data))

    async def upload(self, source: Path, key: str, overwrite: bool) -> None:
        size = source.stat().st_size
        # An upload in parts cannot be made conditional.
        if size > PART_BYTES and not overwrite and await self.stat(key):
            raise FileExistsError(errno.EEXIST, "File exists", key)
        with self._request(key):
            await self._store.put_async(
                key,
                source,
                mode="overwrite" if overwrite or size > PART_BYTES else "create",
                chunk_size=max(PART_BYTES, size // MOST_PARTS + 1),
                max_concurrency=PARTS_AT_ONCE,
            )

    async def move(self, entry: Entry, key: str) -> None:
        if await self.stat(key):
            raise FileExistsError(errno.EEXIST, "File exists", key)
        await self._require(entry)
        with self._request(entry.key):
            await self._store.copy_async(entry.key, key)
        await self.delete(entry)

    async def delete(self, entry: Entry) -> None:
        await self._require(entry)
        with self._request(entry.key):
            await self._store.delete_async(entry.key)

    async def _require(self, entry: Entry) -> None:
        if (found := await self.stat(entry.key)) is None or found.tag != entry.tag:
            raise Replaced


def _entry(meta: "ObjectMeta") -> Entry:
    modified = int(meta["last_modified"].timestamp()) * 10**9
    return Entry(meta["path"], meta["size"], modified, meta["e_tag"] or "")
