"""Reading what a process prints, by lines and in bounded memory."""

import codecs
import io
import os
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple

Stream = Literal["stdout", "stderr"]
LONGEST_LINE = 1 << 16
LARGEST_PIPE = 1 << 20


class Line(NamedTuple):
    text: str
    """Without its line ending. A byte that is not UTF-8 is written as in `\\xff`."""
    stream: Stream
    continues: bool = False
    """It is a piece of a line that is longer than `LONGEST_LINE`, and not the last."""


class Pipe:
    def __init__(self, stream: Stream, descriptor: int) -> None:
        self.stream, self.descriptor = stream, descriptor
        self.exhausted = False
        os.set_blocking(descriptor, False)
        utf8 = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._decoder, self._rest = io.IncrementalNewlineDecoder(utf8, translate=True), ""

    def read(self, last: bool) -> Iterator[Line]:
        """The lines that are there now. One read takes all that a pipe can hold."""
        try:
            data = os.read(self.descriptor, LARGEST_PIPE)
            self.exhausted = last or not data
        except BlockingIOError:
            data, self.exhausted = b"", last
        *whole, rest = (self._rest + self._decoder.decode(data, self.exhausted)).split("\n")
        for text in [*whole, rest] if self.exhausted and rest else whole:
            end = yield from self._leading_pieces(text)
            yield Line(end, self.stream)
        if not self.exhausted:
            self._rest = yield from self._leading_pieces(rest)

    def _leading_pieces(self, text: str) -> Generator[Line, None, str]:
        while len(text) > LONGEST_LINE:
            yield Line(text[:LONGEST_LINE], self.stream, continues=True)
            text = text[LONGEST_LINE:]
        return text
