"""Values in an HTTP request's URL, headers and form."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, quote_plus, unquote, urlencode

from .errors import ExpressionError
from .outline import HOLE, RAW_HINT, Outline
from .pieces import Piece, joined
from .values import as_text

CONTROL = re.compile(r"[\x00-\x1f\x7f]")
UP_TO_HOST = re.compile(r"(?:[^/?#]*//)?([^/?#]*)")
"""Matches all of a URL's start only if the path has not begun."""
HOST_NAME = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")


def to_url(pieces: Sequence[Piece]) -> str:
    outline = Outline(pieces)
    url, *rest = outline.text.strip().split(HOLE)
    for number, after in enumerate(rest):
        piece = outline.take()
        if not url:
            url = _start(piece)
        elif authority := UP_TO_HOST.fullmatch(url):
            following = re.split("[/?#]", HOLE.join(rest[number:]))[0]
            url += _in_authority(piece, authority[1], following)
        else:
            url += quote(_decoded(piece), safe="")
            ends_segment = after or number == len(rest) - 1
            if ends_segment and "?" not in url and "#" not in url:
                segment = url.rpartition("/")[2] + re.split("[/?#]", after)[0]
                if unquote(segment) in (".", ".."):
                    raise piece.refusal("cannot be . or .. in a URL's path")
        url += after
    return url


def _decoded(piece: Piece) -> str:
    return as_text(piece.plain) if piece.encoding == "url" else piece.text


def _start(piece: Piece) -> str:
    if CONTROL.search(text := piece.text.strip()):
        raise piece.refusal("has a control character, which cannot be in a URL")
    if not text:
        raise piece.refusal("is empty, but starts the URL")
    return text


def _in_authority(piece: Piece, before: str, after: str) -> str:
    text = _decoded(piece)
    if "@" in after:
        return quote(text, safe="")
    if piece.trusted or not text:
        return piece.text
    host = before.rpartition("@")[2]
    if host.endswith(":"):
        if re.fullmatch("[0-9]{1,5}", text):
            return text
        raise piece.refusal("must be a number, as the URL's port")
    # Right after a whole name, as in example.com{{ x }}, it would make another domain of it.
    if ":" in host or ("." in host and "." not in after):
        raise piece.refusal(f"would change the URL's host; put a / before it, or {RAW_HINT}")
    if not HOST_NAME.fullmatch(text) or (host and "." in text):
        raise piece.refusal(f"must be only a name in the URL's host; {RAW_HINT}")
    return text


def to_header(pieces: Sequence[Piece]) -> str:
    if CONTROL.search(text := joined(pieces)):
        raise ExpressionError("a header's value has a line break or another control character")
    return text


def to_form(pieces: Sequence[Piece]) -> str:
    """A urlencoded body. One value alone is the whole form, as text or as a map."""
    outline = Outline(pieces)
    if outline.text.strip() != HOLE:
        return outline.fill(outline.text, lambda piece: quote_plus(_decoded(piece)))
    whole = outline.take()
    if isinstance(whole.value, Mapping):
        return urlencode({key: as_text(value) for key, value in whole.value.items()})
    return whole.text
