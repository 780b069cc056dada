"""The files that runs have stored."""

from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ....config.errors import Failure
from ....engine.threads import in_thread
from ...runs.previews import FilePreview, preview
from ...runs.views import AboutRun, Short, with_run
from ..operation import Download, NotFound, Reply, operation
from ..site import Site

CHUNK_BYTES = 1 << 20


class AboutStoredFile(AboutRun):
    path: Short
    """Its URI, `kestra:///…`. It may be another run's, such as a subflow's."""


async def _find(site: Site, ask: AboutStoredFile) -> Path:
    try:
        path = await in_thread(site.executor.files.find, ask.path)
    except Failure as error:
        raise NotFound(str(error)) from None
    await with_run(site, ask.id, lambda *_: None)
    return path


@operation("GET", "/executions/{id}/file", "try")
async def download_stored_file(site: Site, ask: AboutStoredFile) -> Download:
    """A stored file, byte for byte.

    It needs a full token: the file may hold a secret, in a form that no mask would find.
    """
    path = await _find(site, ask)

    async def chunks() -> AsyncGenerator[bytes, None]:
        with await in_thread(lambda: path.open("rb")) as file:
            while chunk := await in_thread(file.read, CHUNK_BYTES):
                yield chunk

    return Download(path.name, chunks())


class StoredFileSize(Reply):
    size: int
    """In bytes."""


@operation("GET", "/executions/{id}/file/metas")
async def get_stored_file_size(site: Site, ask: AboutStoredFile) -> StoredFileSize:
    """The size of a stored file."""
    return StoredFileSize(size=(await _find(site, ask)).stat().st_size)


class PreviewStoredFile(AboutStoredFile):
    rows: Annotated[int, Field(ge=1, le=1000)] = 100


@operation("GET", "/runs/{id}/preview")
async def preview_stored_file(site: Site, ask: PreviewStoredFile) -> FilePreview:
    """The start of a stored file.

    CSV, Ion, JSON, Parquet and xlsx come as rows, also if they are compressed. Any other file comes
    as text, or else, for a full token, as a hex dump. Secrets are masked.
    """
    return await in_thread(preview, await _find(site, ask), ask.rows, not site.caller.read_only)
