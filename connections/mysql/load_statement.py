"""The parts of a LOAD DATA statement."""

from itertools import accumulate
from typing import NamedTuple, Self

from ...config.errors import Failure
from ...config.expressions.sql_tokens import tokens
from ..databases.script import Statement


class LoadStatement(NamedTuple):
    head: str
    """All that comes before the column list."""
    table: list[str]
    """As it is written, after its database if that is given."""
    marks: dict[str, str]
    """The SQL literals, under names such as `FIELDS ENCLOSED` and `LINES TERMINATED`."""
    ignored_lines: int
    targets: list[str]
    """The column list."""
    assignments: list[tuple[str, str]]
    """The columns and expressions after SET."""

    @classmethod
    def of(cls, statement: Statement) -> Self:
        found = list(tokens(statement.text, statement.dialect))
        if any(token.kind == "comment" and not token.is_blank for token in found):
            raise Failure("LOAD DATA cannot be checked with a part of it in /*! */")
        texts = [" " if token.is_blank else token.text for token in found]
        places = [n for n, token in enumerate(found) if not token.is_blank]
        words = [texts[n].upper() for n in places]

        def text(start: int, end: int) -> str:
            return "".join(texts[places[start] : places[end - 1] + 1]) if start < end else ""

        def items(start: int, end: int) -> list[tuple[int, int]]:
            depths = accumulate((word == "(") - (word == ")") for word in words[start:end])
            commas = [n for n, depth in enumerate(depths, start) if words[n] == "," and not depth]
            spans = zip([start - 1, *commas], [*commas, end], strict=True)
            return [(before + 1, after) for before, after in spans if start < end]

        try:
            at = words.index("TABLE") + 1
            names = [at, at + 2] if words[at + 1 : at + 2] == ["."] else [at]
            table, at = [text(n, n + 1) for n in names], names[-1] + 1
            if words[at : at + 1] == ["PARTITION"]:
                at = words.index(")", at) + 1
            marks, clause, ignored = {}, "FIELDS", 0
            while at < len(words) and (words[at] not in ("(", "SET") or _is_charset(words, at)):
                if words[at] == "LINES":
                    clause = "LINES"
                elif words[at] == "IGNORE":
                    ignored = int(words[at + 1])
                elif words[at] == "BY":
                    length = 2 if words[at + 1] in ("X", "B") else 1
                    marks[f"{clause} {words[at - 1]}"] = text(at + 1, at + 1 + length)
                at += 1
            head, targets, assignments = text(0, at), [], []
            if words[at : at + 1] == ["("]:
                close = words.index(")", at)
                targets, at = [text(*span) for span in items(at + 1, close)], close + 1
            if words[at : at + 1] not in ([], ["SET"]):
                raise ValueError
            for start, end in items(at + 1, len(words)):
                equals = words.index("=", start, end)
                assignments.append((text(start, equals).rstrip(": "), text(equals + 1, end)))
        except (ValueError, IndexError):
            raise Failure(
                "expected LOAD DATA LOCAL INFILE 'file' INTO TABLE name, then its format, "
                "(columns) and SET column = expression"
            ) from None
        return cls(head, table, marks, ignored, targets, assignments)

    @property
    def text(self) -> str:
        assignments = ", ".join(f"{column} = {value}" for column, value in self.assignments)
        return f"{self.head} ({', '.join(self.targets)})" + (assignments and f" SET {assignments}")


def _is_charset(words: list[str], at: int) -> bool:
    return words[at - 1 : at + 1] in (["CHARACTER", "SET"], ["CHAR", "SET"])


def unquoted(name: str) -> str:
    """The last part of a name such as t.`a b`."""
    if (quote := name[-1:]) not in ("`", '"'):
        return name.rpartition(".")[2].strip()
    return name.rpartition(f".{quote}")[2].removeprefix(quote)[:-1].replace(quote * 2, quote)
