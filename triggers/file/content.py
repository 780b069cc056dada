"""Reading one version of a file, and noticing if it stops being that version."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ...config.types import INTEGER, TEXT
from ...engine.messages import Extra, Messages, Position
from ...formats.json import JsonDecoder
from ...formats.options import Unreadable
from ...formats.reader import GZIP_MAGIC, Records, read_file
from . import FileTrigger
from .folder import Found, Stamp, ends_a_line
from .versions import Digest, Mark

Opener = Callable[[Found, FileTrigger], AbstractContextManager["Content"]]


class Changed(Exception):
    """The file is no longer the version that was found. The next scan has the new one."""


@contextmanager
def open_content(file: Found, trigger: FileTrigger) -> Iterator["Content"]:
    try:
        handle = open(file.path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        raise Changed from None
    with handle:
        if Stamp.of(os.fstat(handle.fileno())) != file.stamp:
            raise Changed
        yield Content(file, trigger, handle)


@dataclass(frozen=True)
class Content:
    file: Found
    trigger: FileTrigger
    handle: BinaryIO

    def records(self) -> Iterator[Records]:
        try:
            for part in read_file(self.handle, Path(self.file.path), self.trigger):
                self._check()
                yield part
        except Unreadable:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        # Renaming another file over this one moves `changed`, but what we have open stays whole.
        now = Stamp.of(os.fstat(self.handle.fileno()))
        if now._replace(changed=self.file.stamp.changed) != self.file.stamp:
            raise Changed

    def messages(self, stream: str, start: Position, in_one_piece: bool) -> Iterator[Messages]:
        """Each waits until the next is read, so that the last can say that the file is done."""
        digest, place = Digest(), f"{self.file.name}:"
        waiting = Messages(stream, start, start, JsonDecoder(), [], [], 0, place)
        waiting = replace(waiting, piece="more" if in_one_piece else None)
        try:
            for part in self.records():
                digest.add(part.decoder, part.records)
                if digest.count > waiting.end.offset:
                    if waiting.records:
                        yield waiting
                    waiting = self._following(waiting, part, digest)
        except Unreadable:
            if waiting.records:
                yield waiting
            raise
        unfinished = len(waiting.records[-1]) if waiting.records and self._ends_mid_line() else 0
        end = Mark(self.file.stamp, str(digest), True, unfinished).at(digest.count)
        yield replace(waiting, end=end, piece="last" if in_one_piece else None)

    def _following(self, previous: Messages, part: Records, digest: Digest) -> Messages:
        """The records of the part just digested, from where the previous messages end."""
        offsets = range(previous.end.offset, digest.count)
        records, lines = part.records[-len(offsets) :], part.lines[-len(offsets) :]
        return replace(
            previous,
            start=previous.end,
            end=Mark(self.file.stamp, str(digest)).at(digest.count),
            decoder=part.decoder,
            records=records,
            offsets=offsets,
            nbytes=sum(map(len, records)),
            numbers=lines,
            extras={name: self._extra(each, lines) for name, each in self.trigger.metadata.items()},
            arrived=time.time(),
        )

    def _extra(self, selector: str, lines: Sequence[int]) -> Extra:
        if selector == "line":
            return Extra(INTEGER, [b"%d" % line for line in lines])
        name = self.file.name if selector == "path" else os.path.basename(self.file.name)
        return Extra(TEXT, [name.encode()] * len(lines))

    def _ends_mid_line(self) -> bool:
        descriptor = self.handle.fileno()
        zipped = os.pread(descriptor, 2, 0) == GZIP_MAGIC
        return not zipped and not ends_a_line(descriptor, self.file.stamp.size)
