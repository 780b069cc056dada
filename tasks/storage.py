"""Tasks that make a stored file: `write` and `concat`."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from ..config.model import Printed
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread, iterate_in_thread
from ..state.files import StoredFile

CHUNK_BYTES = 4 << 20


class _MakesFile(Task):
    extension: str = ".tmp"
    """How the file's name ends, such as `.csv`."""

    @property
    def repeatable(self) -> bool:
        return True

    def _new_file(self, job: Job) -> StoredFile:
        return job.new_file(f"{self.id}.{self.extension.removeprefix('.')}")


class Write(_MakesFile):
    """Writes text to a file, and outputs its `uri`."""

    content: Printed
    """It is written as UTF-8."""

    async def run(self, job: Job) -> Outputs:
        file = self._new_file(job)
        await in_thread(file.path.write_bytes, self.content.encode())
        return {"uri": file.uri}


class Concat(_MakesFile):
    """Joins files end to end, and outputs the `uri` of the result."""

    files: list[str]
    """Their URIs, or an expression that gives the list."""
    separator: str = ""
    """Written after each file."""

    async def run(self, job: Job) -> Outputs:
        paths = await in_thread(lambda: [job.file(uri) for uri in self.files])
        file = self._new_file(job)
        with closing(self._copy(paths, file.path)) as steps:
            async for _ in iterate_in_thread(steps):
                pass
        return {"uri": file.uri}

    def _copy(self, paths: list[Path], target: Path) -> Generator[int, None, None]:
        """In steps, between which it can be stopped."""
        with target.open("wb") as output:
            for path in paths:
                with path.open("rb") as file:
                    while chunk := file.read(CHUNK_BYTES):
                        yield output.write(chunk)
                output.write(self.separator.encode())
