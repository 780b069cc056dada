"""Values in SQL."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..errors import suggest
from .errors import ExpressionError, MissingValue
from .outline import AFTER_BACKSLASH, HOLE, RAW_HINT, Outline
from .pieces import Piece, literal
from .sql_files import FROM_A_VALUE, file_names, require_in_folder
from .sql_tokens import DUCKDB, ESCAPED, MYSQL, POSTGRES, Dialect, Token, tokens
from .values import NUMBER, as_text, is_number

BEFORE_NAME = {
    *("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TABLES", "EXISTS", "DATABASE", "SCHEMA", "VIEW"),
    *("INDEX", "COLUMN", "USE", "TRUNCATE", "DESCRIBE", "CALL", "REFERENCES", "AS", "SET", "COPY"),
}
BEFORE_NUMBER = {"LIMIT", "OFFSET", "INTERVAL"}
BEFORE_CONDITION = {"WHERE", "HAVING", "ON", "AND", "OR", "NOT"}
AFTER_CONDITION = {"", ";", ")", "AND", "OR", "GROUP", "ORDER", "LIMIT", "UNION", "WHERE", "JOIN"}
SORTING = {"ORDER", "GROUP", "PARTITION"}
NAME_LISTS = {"FROM", "INTO", "TABLE", "SET", "UPDATE"}
CLAUSES = {*SORTING, *NAME_LISTS, "SELECT", "WHERE", "HAVING", "LIMIT", "VALUES", "VALUE", "ON"}
ROUTINES = {"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"}
NO_ROWS = {"mysql": "SELECT NULL FROM DUAL WHERE FALSE", "duckdb": "SELECT NULL WHERE FALSE"}
BEFORE_CODE = {"postgres": {"AS", "PROGRAM"}, "duckdb": {"QUERY("}}
"""What a string follows that the database runs. So does any string of PostgreSQL's DO."""


def to_sql(pieces: Sequence[Piece], *, names: bool = True, dialect: Dialect = MYSQL) -> str:
    """Without `names`, no value may be a name."""
    return _Writer(_without_double_minus(pieces), dialect, names).write()


def _without_double_minus(pieces: Sequence[Piece]) -> list[Piece]:
    """Even the author's own number must not begin a comment, as in `3-{{ vars.n }}`."""
    checked = list(pieces)
    for at, (before, piece) in enumerate(pairwise(pieces), 1):
        if piece.source and before.text.endswith("-") and re.fullmatch(r"-[\d.]+", piece.text):
            checked[at] = piece._replace(trusted=False)
    return checked


def to_duckdb(pieces: Sequence[Piece]) -> str:
    return to_sql(pieces, dialect=DUCKDB)


@dataclass
class _Level:
    """A statement, or what is in a pair of parentheses."""

    opener: str = ""
    """The word before the parenthesis."""
    clause: str = ""
    between: bool = False


class _Writer:
    def __init__(self, pieces: Sequence[Piece], dialect: Dialect, names: bool) -> None:
        self._outline = Outline(pieces)
        self._dialect = dialect
        self._names = names
        self._levels = [_Level()]
        self._before = self._before_that = ""
        """The last two tokens, in upper case."""
        self._verb = ""
        self._last_in_is_negated = False
        self._written: list[str] = []

    def write(self) -> str:
        if HOLE not in self._outline.text:
            return self._outline.text
        found = list(tokens(self._outline.text, self._dialect))
        if self._dialect is DUCKDB:
            found = [_without_stray_quotes(token) for token in found]
        ahead = iter([*(token.text.upper() for token in found if not token.is_blank), ""][1:])
        in_file_name = file_names(found) if self._dialect is DUCKDB else {}
        for at, token in enumerate(found):
            after = "" if token.is_blank else next(ahead)
            if at in in_file_name:
                for piece, before in zip(
                    self._outline.ahead, token.text.split(HOLE)[:-1], strict=False
                ):
                    require_in_folder(piece, before)
            self._written.append(self._fill(token, after) if HOLE in token.text else token.text)
            if not token.is_blank:
                self._pass(token.text.upper())
        return "".join(self._written)

    def _pass(self, word: str) -> None:
        level = self._levels[-1]
        if self._before in ("", ";"):
            self._verb = word
        if self._before == "." and word.isidentifier():
            word = "NAME"  # no keyword, whatever it spells
        elif word == "(":
            self._levels.append(_Level(self._before, "INTO" if level.clause == "INTO" else ""))
        elif word == ")" and len(self._levels) > 1:
            self._levels.pop()
        elif word == ";":
            self._levels = [_Level()]
        elif word in CLAUSES and not (word == "FROM" and self._takes_value_after(self._before)):
            level.clause = word
        elif word == "BETWEEN" or (word == "AND" and level.between):
            level.between = word == "BETWEEN"
            word = "BETWEEN"
        elif word == "IN":
            self._last_in_is_negated = self._before == "NOT"
        self._before_that, self._before = self._before, word

    def _takes_value_after(self, word: str) -> bool:
        """Whether a FROM that follows the word is not the one before tables."""
        return word == "DISTINCT" or self._levels[-1].opener in FROM_A_VALUE

    def _fill(self, token: Token, after: str) -> str:
        outline, quote = self._outline, token.text[-1]
        if token.kind == "word":
            return self._word(token.text, after)
        if token.kind == "name":
            return outline.fill(
                token.text, lambda piece: self._name(piece).replace(quote, quote * 2)
            )
        if token.kind == "dollars":
            raise outline.take().refusal("cannot stand between dollar quotes; use single quotes")
        if token.kind == "comment":
            raise outline.take().refusal("cannot stand in a hint or a comment")
        if token.kind == "unclosed":
            raise outline.take().refusal("is in a string or a comment that is not closed")
        if token.kind == "unicode":
            raise outline.take().refusal("cannot stand in a U& string or name; leave out the U&")
        if self._is_code:
            raise outline.take().refusal(f"would be in text that the database runs; {RAW_HINT}")
        backslashes = token.kind == "escaped"
        if backslashes and self._dialect.is_mysql and f"\\{HOLE}" in token.text.replace("\\\\", ""):
            raise outline.take().refusal(AFTER_BACKSLASH)
        if backslashes and not self._dialect.is_mysql:
            self._check_e_string(token.text)
        return outline.fill(
            token.text, lambda piece: self._escaped(piece.unescaped, quote, backslashes)
        )

    @property
    def _is_code(self) -> bool:
        before = self._before_that + "(" if self._before == "(" else self._before
        runs_text = self._verb == "DO" and self._dialect is POSTGRES
        return runs_text or before in BEFORE_CODE.get(self._dialect.kind, ())

    def _check_e_string(self, text: str) -> None:
        """Its escapes can be long, and comments may lie between its parts."""
        if HOLE in re.sub(rf"{ESCAPED}|(--[^\r\n]*)", r"\1", text):
            raise self._outline.take().refusal("cannot stand in a hint or a comment")
        if re.search(rf"\\[0-7]{{1,2}}{HOLE}", text.replace("\\\\", "  ")):
            raise self._outline.take().refusal(AFTER_BACKSLASH)
        self._outline.check_escapes(text)

    def _escaped(self, text: str, quote: str, backslashes: bool) -> str:
        if not self._dialect.is_mysql and "\0" in text:
            name = "DuckDB" if self._dialect is DUCKDB else "PostgreSQL"
            raise ExpressionError(f"{name}'s SQL cannot hold a NUL character")
        if backslashes:
            text = text.replace("\\", "\\\\").replace("\0", "\\0").replace("\r", "\\r")
        return text.replace(quote, quote * 2)

    def _word(self, word: str, after: str) -> str:
        """A value outside quotes."""
        before, level = self._before, self._levels[-1]
        is_qualified = "." in (before, after) or before == "@"
        if word != HOLE or is_qualified:
            text = self._outline.fill(word, self._name)
            is_digits = text.isascii() and text.isdigit()  # as from {{ seconds }}000
            is_name = is_qualified or not is_digits or self._wants_name(text)
            return self._quoted_name(text) if is_name else text
        piece = self._outline.take()
        value = piece.bare if is_number(piece.bare) else piece.original
        starts_item = before in (",", "(")
        if before in ("", ";"):
            raise piece.refusal(f"would be a statement, but is only a value; {RAW_HINT}")
        if self._dialect is POSTGRES and (own := self._for_postgres(value, after)) is not None:
            return own
        if before in BEFORE_NUMBER or (starts_item and level.clause == "LIMIT"):
            return _number(piece)
        if before == "IN" and isinstance(value, list):
            return f"({self._items(value)})"
        if level.opener == "IN" and not level.clause and starts_item and isinstance(value, list):
            return self._items(value)
        if self._wants_name(value):
            return self._quoted_name(self._name(piece))
        if (
            level.clause == "ORDER"
            and piece.text.upper() in ("ASC", "DESC")
            and _ends_value(before)
        ):
            return f" {piece.text}"
        if isinstance(value, str):
            if self._is_code:
                raise piece.refusal(f"would be text that the database runs; {RAW_HINT}")
            # MySQL would take the text for a number, or join it to the string before it.
            word = level.opener if before == "(" else before
            is_condition = word in BEFORE_CONDITION and after in AFTER_CONDITION
            if is_condition or before[-1] in f"'\"{HOLE}":
                raise piece.refusal(f"would be SQL here, but is only a value; {RAW_HINT}")
        written = self._literal(value)
        if after == "::" and written.startswith(" -"):  # a cast binds more tightly than a sign
            return f"({written[1:]})"
        # After U&, a string would have escapes.
        return " " * (before == "&") + written + " " * after.startswith("'")

    def _for_postgres(self, value: Any, after: str) -> str | None:
        """Its lists and intervals have types, which only a string leaves open."""
        before, opener = self._before, self._before_that if self._before == "(" else ""
        if before == "INTERVAL":
            return self._literal(as_text(value))
        if isinstance(value, list) and opener in ("ANY", "ALL"):
            return self._literal(_array(value))
        if value != [] or not (before == "IN" or (opener, after) == ("IN", ")")):
            return None
        # IN has no way to say "none of any type".
        written = self._written
        words = [at for at, text in enumerate(written) if text.upper() in ("NOT", "IN")]
        written[words[-1]] = "= ANY"
        if self._last_in_is_negated:
            written[words[-2]], written[words[-1]] = "", "<> ALL"
        return "'{}'" if opener else "('{}')"

    def _wants_name(self, value: Any) -> bool:
        before, clause = self._before, self._levels[-1].clause
        if clause in SORTING and before in ("BY", ","):
            return isinstance(value, str)
        if before == "FROM":
            return not self._takes_value_after(self._before_that)
        return before in BEFORE_NAME or (before in (",", "(") and clause in NAME_LISTS)

    def _name(self, piece: Piece) -> str:
        if not self._names and not piece.trusted:
            raise piece.refusal("can stand for a value, but not in a name")
        if "\0" in piece.text:
            raise piece.refusal("has a NUL character, which cannot be in a name")
        return piece.unescaped

    def _quoted_name(self, name: str) -> str:
        space = " " * self._before.endswith((self._dialect.name_quote, "&"))
        return space + self._dialect.quoted(name)

    def _items(self, values: list[Any]) -> str:
        rows = (
            f"({self._items(each)})" if isinstance(each, list) else self._literal(each)
            for each in values
        )
        return ", ".join(rows) or NO_ROWS.get(self._dialect.kind, "")

    def _literal(self, value: Any) -> str:
        text = as_text(value)
        if value is None or isinstance(value, bool):
            return text.upper() or "NULL"
        if is_number(value) and NUMBER.fullmatch(text):
            return f" {text}" if text.startswith("-") else text  # never a -- with the sign before
        return "'" + self._escaped(text, "'", self._dialect.backslashes) + "'"


def _array(values: list[Any]) -> str:
    """As PostgreSQL reads one from text."""
    texts = (
        None if each is None else re.sub(r'["\\]', r"\\\g<0>", as_text(each)) for each in values
    )
    return "{" + ",".join("NULL" if text is None else f'"{text}"' for text in texts) + "}"


def _without_stray_quotes(token: Token) -> Token:
    """DuckDB replaces Unicode spaces outside strings, which it finds by counting quotes."""
    if token.kind == "comment":
        return token._replace(text=re.sub("['\"$]", " ", token.text))
    if token.kind == "escaped":
        doubled = re.sub(r"\\.", lambda pair: "''" if pair[0] == "\\'" else pair[0], token.text)
        return token._replace(text=doubled)
    return token


def _ends_value(word: str) -> bool:
    return word not in ("WHEN", "THEN", "ELSE", "LIKE") and bool(re.match(rf'[\w`"){HOLE}]', word))


def _number(piece: Piece) -> str:
    if not NUMBER.fullmatch(piece.text):
        raise piece.refusal("must be a number here")
    return piece.text


def split_statements(sql: str, dialect: Dialect = MYSQL) -> list[str]:
    """Without their semicolons. A routine's BEGIN … END stays whole."""
    statements: list[str] = []
    texts: list[str] = []
    words: list[str] = []
    depth, is_routine = 0, False
    for token in tokens(sql, dialect):
        if token.text == ";" and depth <= 0:
            statements += ["".join(texts).strip()] if words else []
            texts, words, depth, is_routine = [], [], 0, False
            continue
        texts.append(token.text)
        if token.is_blank:
            continue
        word = token.text.upper()
        if word in ("(", ")") and dialect is POSTGRES:  # the actions of a rule
            depth += 1 if word == "(" else -1
        elif is_routine and words[-1] != ".":
            depth += _nesting(words[-1], word)
        elif word in ROUTINES and words[:1] == ["CREATE"]:
            is_routine = not {"TABLE", "VIEW", "INDEX"}.intersection(words)
        words.append(word)
    return [*statements, "".join(texts).strip()] if words else statements


def _nesting(before: str, word: str) -> int:
    if before == "END" and word != "END":
        return int(word in ("IF", "LOOP", "WHILE", "REPEAT"))  # whose start was not counted
    return {"BEGIN": 1, "CASE": 1, "END": -1}.get(word, 0)


def bind_parameters(sql: str, parameters: Mapping[str, Any], dialect: Dialect = MYSQL) -> str:
    """Put a value in place of each `:name`."""
    pieces: list[Piece] = []
    two_back = one_back = Token("space", "")
    for token in tokens(sql, dialect):
        name = token.text
        is_parameter = one_back.text == ":" and two_back.kind in ("space", "mark", "comment")
        if is_parameter and name.isidentifier():
            if name not in parameters:
                raise MissingValue(f"the parameter :{name} is missing; {suggest(name, parameters)}")
            pieces[-1] = Piece(as_text(parameters[name]), parameters[name], source=f":{name}")
        else:
            pieces.append(literal(token.text))
        two_back, one_back = one_back, token
    return _Writer(pieces, dialect, False).write()
