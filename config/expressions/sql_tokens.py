"""SQL as tokens, far enough to tell code from strings, names and comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .outline import HOLE

WORD = rf"[\w$\x80-\ud7ff\ue000-\U0010ffff{HOLE}]"
COMMON = rf"""|(?P<unclosed>(?:['"`]|/\*).*)|(?P<space>\s+)|(?P<word>{WORD}+)|(?P<mark>::|.)"""
ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'"


class Dialect(NamedTuple):
    token: re.Pattern[str]
    name_quote: str
    no_rows: str
    nests_comments: bool


MYSQL = Dialect(
    re.compile(
        rf"""(?P<escaped>{ESCAPED}|"(?:[^"\\]++|\\.|"")*+")|(?P<name>`(?:[^`]|``)*+`)"""
        rf"|(?P<comment>/\*.*?\*/|(?:#|--(?=[\x00- \x7f{HOLE}]|\Z))[^\n]*){COMMON}",
        re.DOTALL,
    ),
    "`",
    "SELECT NULL FROM DUAL WHERE FALSE",
    False,
)
WITHOUT_ESCAPES = MYSQL._replace(
    token=re.compile(
        r"""(?P<string>'(?:[^']|'')*+'|"(?:[^"]|"")*+")|""" + MYSQL.token.pattern, re.DOTALL
    )
)
"""Under the SQL mode NO_BACKSLASH_ESCAPES."""
DUCKDB = Dialect(
    re.compile(
        # Strings with only a line break between them are one, and the E counts for all of it.
        rf"(?P<escaped>[Ee]{ESCAPED}(?:[ \t\f]*[\r\n]\s*{ESCAPED})*)"
        r"""|(?P<string>'(?:[^']|'')*+')|(?P<name>"(?:[^"]|"")*+")"""
        r"|(?P<dollars>(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag))"
        rf"|(?P<comment>/\*|--[^\r\n]*){COMMON}",
        re.DOTALL,
    ),
    '"',
    "SELECT NULL WHERE FALSE",
    True,
)
COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def is_blank(self) -> bool:
        """MySQL runs what is in `/*! */`."""
        return self.kind in ("space", "comment") and not self.text.startswith(("/*!", "/*M!"))


def tokens(sql: str, dialect: Dialect) -> Iterator[Token]:
    at = 0
    while found := dialect.token.match(sql, at):
        nested = dialect.nests_comments and found[0] == "/*"
        end = _end_of_comment(sql, at) if nested else found.end()
        yield Token(str(found.lastgroup), sql[at:end])
        at = end


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for mark in COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(sql)
