"""Values in JSON text."""

import re
from collections.abc import Sequence

from .outline import HOLE, Outline
from .pieces import Piece, as_pasted, joined
from .values import to_json

TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"]+', re.DOTALL)


def to_json_text(pieces: Sequence[Piece], pasted: bool = False) -> str:
    """A value is escaped inside a string and is a JSON value outside. One alone is the document."""
    outline = Outline(as_pasted(pieces, pasted))
    if outline.text.strip() == HOLE:
        return joined(pieces)

    def fill(token: re.Match[str]) -> str:
        outline.check_escapes(token[0])
        return outline.fill(token[0], _in_string if token[0].startswith('"') else _as_value)

    return TOKEN.sub(fill, outline.text)


def _in_string(piece: Piece) -> str:
    return to_json(piece.unescaped).decode()[1:-1]


def _as_value(piece: Piece) -> str:
    if piece.trusted or piece.encoding == "json":
        return piece.text
    return to_json(piece.bare).decode()
