"""A rendered template in parts, each of which knows who wrote it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .errors import ExpressionError, MissingValue, quoted
from .values import as_text, from_json

SECRET = "secret()"
OWN_FILE = "read(constant)"
AUTHORS = frozenset(
    {"vars", "flow", "task", "envs", "globals", "kestra", SECRET, OWN_FILE}
    | {"workingDir", "outputDir", "outputFiles", "inputFile"}
)
"""The origins that only the flow's author, the operator or the engine can write."""
QUOTE_ESCAPES = ("single", "double", "shell")


class Piece(NamedTuple):
    text: str
    value: Any
    trusted: bool = False
    """The flow's author wrote it, so it may be code. Anything else must stay a value."""
    encoding: str | None = None
    """What the last filter made of it: `url`, `json`, or `single`, `double` or `shell` quoting."""
    plain: Any = None
    """The value before that filter."""
    origins: frozenset[str] = frozenset()
    """The variables and functions that it can come from, such as `inputs` and `kv()`."""
    source: str = ""
    """The expression, or nothing for literal text."""
    pasted: bool = False
    """Its author expects what Kestra does, which is to paste its text."""

    @property
    def secret(self) -> bool:
        return SECRET in self.origins

    @property
    def is_code(self) -> bool:
        """To be copied as it is even between quotes, where a secret is escaped like any value."""
        return self.trusted and SECRET not in self.origins

    @property
    def original(self) -> Any:
        """The value without the work of `escapeChar`, for a target that does its own escaping."""
        return self.plain if self.encoding in QUOTE_ESCAPES else self.value

    @property
    def bare(self) -> Any:
        """The value outside quotes. Pasted text that is JSON stands for the value that it
        spells."""
        if self.pasted and isinstance(self.original, str):
            with suppress(ExpressionError):
                return from_json(self.original)
        return self.original

    @property
    def unescaped(self) -> str:
        return as_text(self.plain) if self.encoding in QUOTE_ESCAPES else self.text

    @property
    def is_from_event(self) -> bool:
        """Neither the author nor whoever starts the run can have written it."""
        return not self.trusted and not self.origins <= AUTHORS | {"inputs"}

    def refusal(self, cause: str) -> ExpressionError:
        return ExpressionError(f"{{{{ {quoted(self.source)} }}}} {cause}")


def literal(text: str) -> Piece:
    return Piece(text, text, True)


def as_pasted(pieces: Iterable[Piece], pasted: bool) -> list[Piece]:
    return [piece._replace(pasted=pasted) for piece in pieces]


def joined(pieces: Iterable[Piece]) -> str:
    return "".join([piece.text for piece in pieces])


def only_scalars(pieces: list[Piece]) -> list[Piece]:
    """Refuse a null, a list or a map, for a place where one can only be a mistake."""
    for piece in pieces:
        if piece.value is None or isinstance(piece.value, list | Mapping):
            raise MissingValue(f"{quoted(piece.source)} is not a text or a number")
    return pieces
