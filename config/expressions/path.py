"""Values in a file's path."""

import glob
from collections.abc import Sequence

from .errors import ExpressionError, quoted
from .pieces import Piece


def to_path(pieces: Sequence[Piece], *, pattern: bool = False) -> str:
    """A value can only be part of one name. In a glob `pattern`, it matches only itself."""
    return "".join([piece.text if piece.trusted else _in_name(piece, pattern) for piece in pieces])


def _in_name(piece: Piece, pattern: bool) -> str:
    text = piece.text
    if not text or text.startswith(".") or "/" in text or "\0" in text:
        cause = "cannot be part of a file name"
        raise piece.refusal(cause) if piece.secret else ExpressionError(f"{quoted(text)!r} {cause}")
    return glob.escape(text) if pattern else text
