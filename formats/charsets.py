"""Which encoding a text is in. Only a byte-order mark or the flow can say; nothing is guessed."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from .lines import peek
from .options import Unreadable

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
WINDOW_BYTES = 1 << 16
SET_ENCODING = "set the encoding, such as cp1252 for Western Windows"


def marked_encoding(start: bytes) -> str | None:
    return next((name for mark, name in MARKS.items() if start.startswith(mark)), None)


def refuse_legacy(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Stop before text whose first characters beyond ASCII are mostly not UTF-8.

    Read as UTF-8, such a file would load its plain rows and lose all those with an accent.
    """
    line, after_cr = 1, False
    for chunk in chunks:
        if chunk.isascii():
            line += _line_ends(chunk, after_cr)
            after_cr = chunk.endswith(b"\r")
            yield chunk
            continue
        first = len(chunk) - len(chunk.lstrip(bytes(range(128))))
        window, rest = peek(chain([chunk[first:]], chunks), WINDOW_BYTES)
        text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(window)
        broken = len(re.findall("[\udc80-\udcff]", text))
        if 2 * broken > len(text) - len(text.encode("ascii", "ignore")):
            raise Unreadable(
                line + _line_ends(chunk[:first], after_cr),
                f"the text is not UTF-8; {SET_ENCODING}, "
                "or to utf-8 if only some records are damaged",
            )
        yield chunk[:first] + next(rest)
        yield from rest
        return


def _line_ends(data: bytes, after_cr: bool) -> int:
    count = data.count(b"\n") - (after_cr and data.startswith(b"\n"))
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count
