"""Reading one version of a file, and noticing if it stops being that version."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from ...config.types import INTEGER, TEXT
from ...engine.messages import Extra, Messages, Position
from ...formats.json import JsonDecoder
from ...formats.options import Records, Unreadable, format_of_name
from ...formats.reader import read, read_file
from ...formats.sidecar import Dialect
from . import FileTrigger
from .folder import Changed, Found, Lot, ends_mid_line
from .versions import Digest, Mark

Opener = Callable[[Found], AbstractContextManager["Content"]]


@dataclass(frozen=True)
class Content:
    file: Found
    trigger: FileTrigger
    handle: IO[bytes]
    is_intact: Callable[[], bool]
    dialect: Dialect | None

    @classmethod
    @contextmanager
    def open(cls, trigger: FileTrigger, lot: Lot, file: Found) -> Iterator[Self]:
        with lot.open(file) as opened:
            yield cls(file, trigger, *opened)

    def records(self) -> Iterator[Records]:
        try:
            for part in self._parts():
                self._check()
                yield part
        except Unreadable:
            self._check()
            raise
        self._check()

    def _parts(self) -> Iterator[Records]:
        path, trigger = Path(self.file.path), self.trigger
        if not trigger.address:
            return read_file(self.handle, path, trigger)
        return read(self.handle, trigger.format or format_of_name(path.name), trigger, self.dialect)

    def _check(self) -> None:
        if not self.is_intact():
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
        end = (
            Mark(self.file.stamp, str(digest), True, unfinished)
            .signed(self.trigger)
            .at(digest.count)
        )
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
            place=part.place(self.file.name),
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
        return ends_mid_line(self.handle)
