"""What a caller's SQL may be, and what is recorded of it."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from ...config.errors import Invalid
from ...config.expressions.sql_tokens import DIALECTS, DUCKDB, tokens
from ...connections.databases.script import READS, Statement

VERBS = READS | {"EXPLAIN", "FROM", "SUMMARIZE", "PIVOT", "UNPIVOT"}
SERVERS_FILES = re.compile(
    r"(?i)load_file|pg_read_(binary_)?file|pg_ls_\w+|pg_stat_file|pg_file_\w+|lo_(import|export)"
)
MOST_TOKENS = 300


def require_query(sql: str, kind: str) -> None:
    """A read-only session still lets a database write files, run programs and change settings."""
    words = Statement(sql, DIALECTS[kind]).words
    if not words:
        raise Invalid("expected a query")
    if words[0] not in VERBS:
        raise Invalid("expected a query, which only reads: SELECT, WITH, SHOW, DESCRIBE or EXPLAIN")
    for word, after in pairwise([*words, ""]):
        if word.startswith("/*"):
            raise Invalid("a query cannot have a comment that the server would run")
        if word == "INTO":
            raise Invalid("a query only reads, so it cannot have 'INTO'")
        if after == "(" and SERVERS_FILES.fullmatch(name := word.strip('`"')):
            raise Invalid(f"a query cannot reach the server's files with '{name.lower()}'")


def shape(sql: str, kind: str) -> str:
    """The start of the SQL, without its comments, and with ? for each value."""
    return " ".join("".join(islice(_without_values(sql, kind), MOST_TOKENS)).split())


def _without_values(sql: str, kind: str) -> Iterator[str]:
    before = ""
    for token in tokens(sql, DIALECTS.get(kind, DUCKDB)):
        if token.kind in ("space", "comment"):
            yield " "
            continue
        # Elsewhere, what is in double quotes may be a value with the wrong quotes.
        is_table = token.kind == "name" and before in ("FROM", "JOIN", ".")
        is_word = token.kind == "word" and not token.text[0].isdigit()
        yield token.text if is_table or is_word or token.kind == "mark" else "?"
        before = token.text.upper()
