"""The author's text with a hole for each value, so that no value sways how it is parsed."""

import re
from collections.abc import Callable, Iterator, Sequence

from .errors import ExpressionError
from .pieces import Piece

HOLE = "\ud800"
"""Half of a surrogate pair, so it is in no valid text."""
SURROGATE = re.compile("[\ud800-\udfff]")
RAW_HINT = "if the flow's author controls it, add | raw"
AFTER_BACKSLASH = "follows a backslash, which would escape the value's first character"


class Outline:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        if any(SURROGATE.search(piece.text) for piece in pieces):
            raise ExpressionError("the text is not valid Unicode")
        self.text = "".join([piece.text if piece.is_code else HOLE for piece in pieces])
        self._values: list[Piece] = [piece for piece in reversed(pieces) if not piece.is_code]

    def take(self) -> Piece:
        """The value for the next hole."""
        return self._values.pop()

    @property
    def ahead(self) -> Iterator[Piece]:
        """The values that are not yet taken, in order."""
        yield from reversed(self._values)

    def fill(self, text: str, write: Callable[[Piece], str]) -> str:
        """The next part of the text, with its holes filled."""
        first, *rest = text.split(HOLE)
        return first + "".join([write(self.take()) + after for after in rest])

    def check_escapes(self, text: str) -> None:
        """Refuse a hole that would complete a backslash escape in the next part of the text."""
        unfinished = rf"\\(?:x\w?|u\w{{0,3}}|U\w{{0,7}}|N\{{[^}}]*)?{HOLE}"
        if re.search(unfinished, text.replace("\\\\", "  ")):
            raise self.take().refusal(AFTER_BACKSLASH)
