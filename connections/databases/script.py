"""Users' SQL: its statements with their values in place, and what they are known to do."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ...config.expressions import ExpressionError, Piece, template
from ...config.expressions.sql import bind_parameters, split_statements, to_sql
from ...config.expressions.sql_tokens import Dialect, tokens

READS = frozenset({"SELECT", "WITH", "TABLE", "VALUES", "(", "SHOW", "DESCRIBE", "DESC"})
MAY_WRITE = frozenset({"INTO", "UPDATE", "DELETE", "INSERT", "NEXT", "SHARE"})
HARMLESS_CALLS = frozenset(
    """SELECT FROM JOIN WHERE HAVING ON USING AND OR NOT IN EXISTS AS BY OVER UNION ALL DISTINCT
    WHEN THEN ELSE BETWEEN LIKE COUNT SUM MIN MAX AVG GROUP_CONCAT ROW_NUMBER RANK DENSE_RANK LAG
    LEAD COALESCE IF IFNULL NULLIF GREATEST LEAST CAST CONVERT DECIMAL CHAR ROUND FLOOR CEIL ABS
    CONCAT CONCAT_WS LOWER UPPER TRIM SUBSTRING LEFT RIGHT LENGTH NOW CURDATE UTC_TIMESTAMP DATE
    YEAR MONTH DAY HOUR DATE_ADD DATE_SUB DATE_FORMAT DATEDIFF TIMESTAMPDIFF EXTRACT JSON_EXTRACT
    JSON_UNQUOTE JSON_OBJECT SLEEP PG_SLEEP DATE_TRUNC STRING_AGG ARRAY_AGG ANY FILTER""".split()  # noqa: SIM905
)
"""The words before a parenthesis that are surely not the name of a stored function."""


class Statement(NamedTuple):
    text: str
    dialect: Dialect
    """The one that it is written for."""

    @property
    def words(self) -> list[str]:
        """Its tokens, with all but the strings in upper case."""
        return [
            token.text if token.kind in ("escaped", "string") else token.text.upper()
            for token in tokens(self.text, self.dialect)
            if not token.is_blank
        ]

    @property
    def verb(self) -> str:
        return next(t.text for t in tokens(self.text, self.dialect) if not t.is_blank).upper()


class Script(NamedTuple):
    pieces: list[Piece]
    parameters: Mapping[str, Any] | None

    def statements(self, dialect: Dialect) -> list[Statement]:
        sql = to_sql(self.pieces, dialect=dialect)
        if self.parameters is not None:
            sql = bind_parameters(sql, self.parameters, dialect)
        return [Statement(text, dialect) for text in split_statements(sql, dialect)]


def sample(source: str, dialect: Dialect) -> list[Statement]:
    """A template's statements before there are variables. Empty if those could change them."""
    pieces = template(source).sample()
    if "{%" in source or any(piece.source and piece.trusted for piece in pieces):
        return []
    try:
        return Script(pieces, None).statements(dialect)
    except ExpressionError:
        return []


def only_reads(source: str, dialect: Dialect) -> bool:
    """Whether a template gives plain reads, whatever its variables are."""
    statements = sample(source, dialect)
    return bool(statements) and all(_is_plain_read(each.words) for each in statements)


def _is_plain_read(words: list[str]) -> bool:
    called = {word for word, after in pairwise(words) if after == "(" and re.match(r'[\w`"]', word)}
    qualified = (".", "(") in zip(words, words[2:], strict=False)
    hidden = qualified or any(word.startswith("/*") for word in words)
    return (
        words[0] in READS
        and MAY_WRITE.isdisjoint(words)
        and called <= HARMLESS_CALLS
        and not hidden
    )
