"""Values in a Python script."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .outline import HOLE, RAW_HINT, Outline
from .pieces import Piece, as_pasted
from .values import NUMBER, as_text, is_number

QUOTE = r"""(?:\b(?P<prefix>[rRbBuUfFtT]{1,2}))?(?P<quote>'''|\"\"\"|'|")"""
CODE = re.compile(rf"{QUOTE}|#[^\r\n]*|[()\[\]{{}}{HOLE}]")
FIELD = re.compile(rf"{QUOTE}|[()\[\]{{}}:{HOLE}]")
FORMAT = re.compile(f"[{{}}{HOLE}]")
SPECIAL = re.compile(r"""[\x00-\x1f\x7f'"\\{}]""")
SPECIAL_IN_BYTES = re.compile(rf"{SPECIAL.pattern}|[\x80-\xff]")
GLUED = re.compile(r"""[\w'"]""")


def to_python(pieces: Sequence[Piece], pasted: bool = False) -> str:
    """A value is escaped inside any kind of string, and is a literal outside."""
    outline = Outline(as_pasted(pieces, pasted))
    return _Writer(outline).code() if HOLE in outline.text else outline.text


def _escaped(text: str, as_bytes: bool = False) -> str:
    """Without quotes, braces or line breaks, so that it ends nothing in any kind of string."""
    special = SPECIAL_IN_BYTES if as_bytes else SPECIAL
    text = text.encode().decode("latin-1") if as_bytes else text
    return special.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _literal(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, Mapping):
        entries = (f"{_literal(key)}: {_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    text = as_text(value)
    return text if is_number(value) and NUMBER.fullmatch(text) else f"'{_escaped(text)}'"


def _unraw(text: str) -> str:
    """Part of a raw string, as an ordinary string spells it."""
    spelled = {"\n": "\\n\\\n", "'": "\\'", '"': '\\"', "\\": "\\\\"}
    return re.sub(r"(?s)\\(.?)", lambda found: "\\\\" + spelled.get(found[1], found[1]), text)


class _Writer:
    def __init__(self, outline: Outline) -> None:
        self._outline, self._text = outline, outline.text
        self._at = 0

    def _next(self, marks: re.Pattern[str], written: list[str]) -> re.Match[str] | None:
        """The next mark. The text up to it is added to `written`."""
        mark = marks.search(self._text, self._at)
        written.append(self._text[self._at : mark.start() if mark else None])
        self._at = mark.end() if mark else len(self._text)
        return mark

    def code(self) -> str:
        written: list[str] = []
        depth = 0
        while mark := self._next(CODE, written):
            if mark["quote"]:
                written.append(self._string(mark))
            elif mark[0] == HOLE:
                written.append(self._value(depth))
            else:
                depth += (mark[0] in "([{") - (mark[0] in ")]}")
                written.append(self._outline.fill(mark[0], lambda piece: "…"))
        return "".join(written)

    def _value(self, depth: int) -> str:
        piece, text, at = self._outline.take(), self._text, self._at
        if piece.trusted:
            return piece.text
        value = piece.plain if piece.encoding == "json" else piece.bare
        starts_line = not depth and not text[text.rfind("\n", 0, at) + 1 : at - 1].strip()
        is_glued = GLUED.match(text, max(at - 2, 0)) or GLUED.match(text, at)
        if starts_line or (is_glued and not is_number(value)):
            raise piece.refusal(f"would be code here, but is only a value; {RAW_HINT}")
        return _literal(value)

    def _string(self, opening: re.Match[str]) -> str:
        prefix, quote = (opening["prefix"] or "").lower(), opening["quote"]
        has_fields = "f" in prefix or "t" in prefix
        fields = r"|\{\{|\{" if has_fields else ""
        named = "" if "r" in prefix else rf"\\N\{{[^}}{HOLE}]*\}}|"
        marks = re.compile(rf"(?s){named}\\[^{{]|{quote}{fields}")
        written, start = [prefix.replace("r", ""), quote], self._at
        while mark := self._next(marks, []):
            if mark[0] not in (quote, "{"):
                continue
            written += [self._inside(self._text[start : mark.start()], prefix), mark[0]]
            if mark[0] == quote:
                break
            written.append(self._field())
            start = self._at
        else:
            written.append(self._inside(self._text[start:], prefix))
        original = self._text[opening.start() : self._at]
        return "".join(written) if HOLE in original else original

    def _inside(self, text: str, prefix: str) -> str:
        if "r" in prefix:  # a raw string cannot hold every value
            text = _unraw(text)
        self._outline.check_escapes(text)
        # A digit of the value would go on with an octal escape such as \0.
        text = re.sub(rf"\\\\|\\([0-7]{{1,2}})(?={HOLE})", _whole_octal, text)
        return self._outline.fill(text, lambda piece: _escaped(piece.unescaped, "b" in prefix))

    def _field(self) -> str:
        """The rest of an f-string's replacement field, which is code up to its format."""
        written: list[str] = []
        depth, marks = 0, FIELD
        while mark := self._next(marks, written):
            if mark[0] == HOLE:
                written.append(_number_in_field(self._outline.take()))
            elif marks is FORMAT and mark[0] == "{":
                written.append("{" + self._field())
            elif marks is FIELD and mark["quote"]:
                written.append(self._string(mark))
            else:
                written.append(mark[0])
                depth += (mark[0] in "([{") - (mark[0] in ")]}")
                marks = FORMAT if mark[0] == ":" and not depth else marks
                if depth < 0:
                    break
        return "".join(written)


def _whole_octal(escape: re.Match[str]) -> str:
    return f"\\{escape[1]:0>3}" if escape[1] else escape[0]


def _number_in_field(piece: Piece) -> str:
    if not NUMBER.fullmatch(piece.text):
        raise piece.refusal("is inside the braces of an f-string; assign it to a variable first")
    return piece.text
