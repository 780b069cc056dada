"""A file as the event of a flow of tasks.

It counts as one record, the digest of its bytes. So versions and duplicates are told apart as
they are for a pipeline, whatever the format.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...config.errors import Outage
from ...engine.contracts import Occasion
from ...engine.messages import Messages, Position
from ...formats.json import JsonDecoder
from ...formats.reader import Records
from ...state.files import Files
from ...state.records import new_run_id
from . import FileTrigger
from .content import Changed, Content, open_content
from .folder import Found


class Whole(Content):
    def records(self) -> Iterator[Records]:
        digest = hashlib.file_digest(self.handle, "sha256")  # type: ignore[call-overload]
        self._check()
        yield Records(JsonDecoder(), [digest.hexdigest().encode()], [1])

    def messages(self, stream: str, start: Position, in_one_piece: bool) -> Iterator[Messages]:
        for messages in super().messages(stream, start, in_one_piece):
            yield replace(messages, records=[self.file] * len(messages.records))

    def copy(self, files: Files) -> Occasion:
        """Durably, and only if the file is the same version at the end."""
        run, name = new_run_id(), os.path.basename(self.file.name)
        try:
            stored = files.new(run, name)
            with stored.path.open("wb") as copy:
                shutil.copyfileobj(self.handle, copy, 1 << 20)
            files.sync([stored])
            self._check()
        except (OSError, Changed) as error:
            shutil.rmtree(files.folder / run, ignore_errors=True)
            if isinstance(error, Changed):
                raise
            raise Outage(f"cannot copy {self.file.name} for its run: {error.strerror}") from None
        size = self.file.stamp.size
        return Occasion(
            {"uri": stored.uri, "path": self.file.name, "name": name, "size": size}, run
        )

    def _ends_mid_line(self) -> bool:
        return False


@contextmanager
def open_whole(file: Found, trigger: FileTrigger) -> Iterator[Whole]:
    with open_content(file, trigger) as content:
        yield Whole(file, trigger, content.handle)


def occasions_in(messages: Messages, trigger: FileTrigger, files: Files) -> Iterator[Occasion]:
    """Raises `Changed`, which the reader takes from `send` as it does from reading."""
    for file in messages.records:
        with open_whole(file, trigger) as whole:
            yield whole.copy(files)
