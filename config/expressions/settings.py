"""Settings that are filled in once, when a flow loads."""

import re
from urllib.parse import quote

from .pieces import joined
from .templates import template

URL_LOGIN = re.compile(r"[\w:]+://[^/@]*")


class Rendered(str):
    """Text whose expressions are filled in. It is never rendered again."""


def render_secrets(source: str) -> Rendered:
    """Evaluate with no variables. A secret in a URL's login is percent-encoded."""
    pieces, text = template(source).pieces({}), ""
    for number, piece in enumerate(pieces):
        in_login = (
            piece.secret
            and piece.encoding != "url"
            and URL_LOGIN.fullmatch(text)
            and "@" in joined(later for later in pieces[number:] if not later.secret)
        )
        text += quote(piece.text, safe="") if in_login else piece.text
    return Rendered(text)
