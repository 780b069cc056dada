"""Values in a shell script.

The script only refers to a value, which is in an environment variable. The shell does not parse
what a variable expands to, so a misjudged context can misquote a value but cannot run it.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .outline import AFTER_BACKSLASH, HOLE, RAW_HINT, Outline
from .pieces import Piece

MAX_VALUE_BYTES = 131_000
"""Linux takes 128 KiB for a variable with its name."""
INTEGER = re.compile(r"-?[0-9]+")
WORD_START = r"(?<![^\s;&|()])"
EXPANSIONS = rf"\\.|\$?{HOLE}|\$\(\(|\$[({{\[]|`"
CODE = re.compile(
    rf"""{EXPANSIONS}|\$?'|"|\(\(|[()\n]|{WORD_START}(?:#[^\n]*|case(?=\s)|esac\b)|<<<"""
    r"""|<<(?P<dash>-?)[ \t]*(?P<delimiter>(?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""",
    re.DOTALL,
)
MARKS = {
    "code": CODE,
    "'": re.compile(f"'|{HOLE}"),
    "$'": re.compile(rf"\\.|'|{HOLE}", re.DOTALL),
    '"': re.compile(f'{EXPANSIONS}|"', re.DOTALL),
    "document": re.compile(EXPANSIONS, re.DOTALL),
    "${": re.compile(rf"""{EXPANSIONS}|["}}]""", re.DOTALL),
    "arithmetic": re.compile(rf"{EXPANSIONS}|[()\[\]]", re.DOTALL),
}
"""What matters in each context."""
OPENED_BY = {
    "'": ("'", "'"),
    "$'": ("$'", "'"),
    '"': ('"', '"'),
    "`": ("code", "`"),
    "$(": ("code", ")"),
    "${": ("${", "}"),
    "$[": ("arithmetic", "]"),
}
"""A context and its closing mark."""
REFERENCES = {"code": '"%s"', "${": '"%s"', "'": "'\"%s\"'", "$'": "'\"%s\"$'"}
# Bash evaluates these as arithmetic, in which even a variable's value can run a command.
COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"
ARITHMETIC_BEFORE = re.compile(
    rf"""(?:\[\[(?:(?!\]\]).)*\s{COMPARISON}\s+|\$\{{[#!]?\w+(?:\[[^\]]*|:(?![-=?+])[^}}]*)"""
    r"""|(?:^|[;&|])\s*(?:let\s[^;&|]*|\w+\[[^\]]*))["']?\Z"""
)
ARITHMETIC_AFTER = re.compile(rf"""["']?\s+{COMPARISON}\s(?:(?!\[\[).)*\]\]""")
NEARBY = 200

_numbers = itertools.count(1)
"""No two scripts share a variable, so that they can be joined."""


def to_shell(pieces: Sequence[Piece]) -> tuple[str, dict[str, str]]:
    """The script, and the variables to add to its environment."""
    outline, environment = Outline(pieces), dict[str, str]()
    if HOLE not in outline.text:
        return outline.text, environment
    return _Writer(outline, environment, outline.text, "code").write(), environment


@dataclass
class _Document:
    """A here-document whose text starts on the next line."""

    delimiter: str
    strips_tabs: bool
    operator_at: int
    """In what has been written."""


class _Writer:
    def __init__(
        self, outline: Outline, environment: dict[str, str], text: str, context: str
    ) -> None:
        self._outline, self._environment, self._text = outline, environment, text
        self._contexts = [(context, "")]
        self._documents: list[_Document] = []
        self._written: list[str] = []
        self._at = 0

    def write(self) -> str:
        while mark := MARKS[self._contexts[-1][0]].search(self._text, self._at):
            self._written.append(self._text[self._at : mark.start()])
            self._at = mark.end()
            self._written.append(self._fill(mark) if HOLE in mark[0] else mark[0])
            self._follow(mark)
        return "".join(self._written) + self._text[self._at :]

    def _follow(self, mark: re.Match[str]) -> None:
        text, (context, closing) = mark[0], self._contexts[-1]
        if text == closing:
            self._contexts.pop()
        elif text in OPENED_BY:
            self._contexts.append(OPENED_BY[text])
        elif text in ("$((", "(("):
            self._contexts += [("arithmetic", ")")] * 2
        elif text in ("(", "[", "case"):
            self._contexts.append((context, {"(": ")", "[": "]", "case": "esac"}[text]))
        elif text == "\n":
            while self._documents:
                self._write_document(self._documents.pop(0))
        elif context == "code" and mark["delimiter"]:
            at = len(self._written) - 1
            self._documents.append(_Document(mark["delimiter"], bool(mark["dash"]), at))

    def _write_document(self, document: _Document) -> None:
        word, tabs = re.sub(r"""['"\\]""", "", document.delimiter), "\t*" * document.strips_tabs
        end = re.compile(rf"^{tabs}{re.escape(word)}$|\Z", re.M).search(self._text, self._at)
        assert end
        body, last_line, self._at = self._text[self._at : end.start()], end[0], end.end()
        if HOLE in body:
            if word != document.delimiter:
                # A quoted document expands nothing, so it becomes one that expands only values.
                body, last_line = re.sub(r"[\\$`]", r"\\\g<0>", body), f"END_{next(_numbers)}_"
                self._written[document.operator_at] = f"<<{'-' * document.strips_tabs}{last_line}"
                last_line = last_line if end[0] else ""
            body = _Writer(self._outline, self._environment, body, "document").write()
        self._written += [body, last_line]

    def _fill(self, mark: re.Match[str]) -> str:
        if mark[0].startswith("#"):
            return self._outline.fill(mark[0], lambda piece: "…")
        piece, context = self._outline.take(), self._contexts[-1][0]
        if mark[0].startswith("\\"):
            raise piece.refusal(AFTER_BACKSLASH)
        if mark[0].startswith("<<"):
            raise piece.refusal("cannot end a here-document")
        lines = self._text[max(0, mark.start() - NEARBY) : mark.start()].replace("\\\n", " ")
        before = lines.rpartition("\n")[2]
        after = self._text[mark.end() : mark.end() + NEARBY].partition("\n")[0]
        if self._contexts == [("code", "")] and not (before + after).strip() and not piece.trusted:
            raise piece.refusal(f"would be a command, but is only a value; {RAW_HINT}")
        is_integer = INTEGER.fullmatch(piece.text)
        in_script = context != "document" or "${" in before
        calculates = ARITHMETIC_BEFORE.search(before) or ARITHMETIC_AFTER.match(after)
        if (context == "arithmetic" or (in_script and calculates)) and not is_integer:
            raise piece.refusal("must be a whole number in the shell's arithmetic")
        dollar = "\\$" if mark[0].startswith("$") else ""
        if is_integer and not piece.secret and before.endswith(("{", "..", ">&")):
            return dollar + piece.text  # {1..3} is expanded before variables are
        return dollar + REFERENCES.get(context, "%s") % f"${{{self._export(piece)}}}"

    def _export(self, piece: Piece) -> str:
        text = piece.unescaped
        if "\0" in text:
            raise piece.refusal("has a NUL character, which a shell cannot hold")
        if len(text.encode()) > MAX_VALUE_BYTES:
            raise piece.refusal(
                f"is over {MAX_VALUE_BYTES:,} bytes; pass it to the script as a file"
            )
        name = f"HEADRACE_VALUE_{next(_numbers)}"
        self._environment[name] = text
        return name
