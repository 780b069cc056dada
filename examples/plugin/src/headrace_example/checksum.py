import hashlib
from typing import Literal

from headrace.plugin import Failure, Task, in_thread


class Checksum(Task):
    """Outputs a file's digest, as `hex`."""

    file: str
    """A task's output or a FILE input."""
    algorithm: Literal["sha256", "sha512"] = "sha256"
    """The hash function."""
    expected: str | None = None
    """The task fails if the digest is another."""

    @property
    def repeatable(self):
        return True

    async def run(self, job):
        with job.file(self.file).open("rb") as file:
            digest = (await in_thread(hashlib.file_digest, file, self.algorithm)).hexdigest()
        if self.expected is not None and digest != self.expected.lower():
            raise Failure(f"the file's {self.algorithm} is {digest}, not {self.expected}")
        return {"hex": digest}
