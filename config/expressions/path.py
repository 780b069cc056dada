"""Values in a file's path."""

import glob
from collections.abc import Sequence

from .errors import ExpressionError, quoted
from .pieces import Piece, only_scalars


def to_path(pieces: Sequence[Piece], *, pattern: bool = False) -> str:
    """A value can only be part of one name. In a glob `pattern`, it matches only itself."""
    return "".join([piece.text if piece.trusted else _in_name(piece, pattern) for piece in pieces])


def to_path_below(pieces: list[Piece], *, pattern: bool = False) -> str:
    """A value from an event may be several names, but stays in the folder that comes before it."""
    path = own = ""
    for piece in only_scalars(pieces):
        text = piece.text
        if "\0" in text:
            raise piece.refusal("cannot be part of a file name")
        if piece.is_from_event and (not text or ("/" in text and path[-1:] not in ("", "/"))):
            raise piece.refusal("cannot be part of a file name")
        path += glob.escape(text) if pattern and piece.is_from_event else text
        own += "name" if piece.is_from_event else text
    if path.split("/").count("..") > own.split("/").count(".."):
        raise ExpressionError("a value from an event cannot put .. into a path")
    return path


def _in_name(piece: Piece, pattern: bool) -> str:
    text = piece.text
    if not text or text.startswith(".") or "/" in text or "\0" in text:
        cause = "cannot be part of a file name"
        raise piece.refusal(cause) if piece.secret else ExpressionError(f"{quoted(text)!r} {cause}")
    return glob.escape(text) if pattern else text
