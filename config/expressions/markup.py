"""Values in HTML, XML and Slack's messages."""

import html
import re
from collections.abc import Sequence

from .outline import HOLE, Outline
from .pieces import Piece


def to_markup(pieces: Sequence[Piece]) -> str:
    """A value is text, in an element or in a quoted attribute."""
    outline = Outline(pieces)
    return outline.fill(outline.text, lambda piece: html.escape(piece.text))


def to_slack(pieces: Sequence[Piece]) -> str:
    """The author's bold text and links may be Markdown. No value can mention a channel."""
    outline = Outline(pieces)
    text = re.sub(r"\*\*(.+?)\*\*", r"*\1*", outline.text)
    values = [html.escape(outline.take().text, quote=False) for _ in range(text.count(HOLE))]
    numbers = iter(range(len(values)))
    # A link's two parts change places, so each hole carries its number.
    text = re.sub(HOLE, lambda _: f"{HOLE}{next(numbers)}{HOLE}", text)
    text = re.sub(r"\[([^\[\]]+)\]\(([^()\s]+)\)", r"<\2|\1>", text)
    return re.sub(rf"{HOLE}(\d+){HOLE}", lambda hole: values[int(hole[1])], text)
