"""Where DuckDB's SQL names a file."""

import re
from collections.abc import Callable, Sequence

from .path import to_path_below
from .pieces import Piece, literal
from .sql_tokens import DUCKDB, Token, tokens
from .values import as_text

READS_FILES = re.compile(r"READ_\w+|\w+_SCAN|PARQUET_\w+|SNIFF_CSV|GLOB")
FROM_A_VALUE = {"EXTRACT", "TRIM", "SUBSTRING", "SUBSTR", "OVERLAY"}
BEFORE_FILE = {
    "COPY": {"TO"},
    "ATTACH": {"ATTACH", "DATABASE", "EXISTS", "REPLACE"},
    "EXPORT": {"DATABASE"},
    "IMPORT": {"DATABASE"},
}
"""By a statement's first word."""


def file_names(found: Sequence[Token]) -> dict[int, bool]:
    """The places of the tokens that are in a file's name, and whether each begins one."""
    places: dict[int, bool] = {}
    words, verb = ["", ""], ""
    levels = [("", False)]
    """For each open parenthesis, the word before it and whether it is still naming files."""
    for at, token in enumerate(found):
        if token.is_blank:
            continue
        word, (opener, naming) = token.text.upper(), levels[-1]
        before = words[-1]
        verb = word if before in ("", ";") else verb
        is_table = before == "JOIN" or (
            before == "FROM" and words[-2] != "DISTINCT" and opener not in FROM_A_VALUE
        )
        is_target = len(levels) == 1 and before in BEFORE_FILE.get(verb, ())
        if word == "(":
            levels.append((before, naming or is_target or bool(READS_FILES.fullmatch(before))))
        elif word == ")" and len(levels) > 1:
            levels.pop()
        elif word == "=":  # the options begin
            levels[-1] = opener, False
        elif naming:
            places[at] = before in ("(", "[", ",") and bool(READS_FILES.fullmatch(opener))
        elif is_target or is_table:
            places[at] = is_target or "." in word
        words = [before, word]
    return places


def require_in_folder(piece: Piece, before: str) -> None:
    """A value from an event stays in the folder that the text before it names, and is no
    pattern."""
    for value in piece.value if isinstance(piece.value, list) else [piece.value]:
        text = as_text(value)
        if piece.is_from_event and (not text.strip(".") or re.search(r"[*?\[]", text)):
            raise piece.refusal("cannot be part of a file name")
        to_path_below([literal(before or "'"), piece._replace(text=text, value=text)])


def anchor(sql: str, locate: Callable[[str], str]) -> str:
    """DuckDB would start a relative path at the folder of the process."""
    found = list(tokens(sql, DUCKDB))
    texts = [token.text for token in found]
    for at, begins in file_names(found).items():
        name = texts[at][1:-1].replace("''", "'")
        if begins and found[at].kind == "string" and re.match(r"[^/~:][^:]*$", name):
            texts[at] = "'" + locate(name).replace("'", "''") + "'"
    return "".join(texts)
