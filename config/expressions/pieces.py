"""A rendered template in parts, each of which knows who wrote it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .errors import ExpressionError, quoted
from .values import as_text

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

    @property
    def secret(self) -> bool:
        return SECRET in self.origins

    @property
    def is_code(self) -> bool:
        """To be copied as it is even between quotes, where a secret is escaped like any value."""
        return self.trusted and SECRET not in self.origins

    @property
    def unescaped(self) -> str:
        """The text without the work of `escapeChar`, for a target that does its own escaping."""
        return as_text(self.plain) if self.encoding in QUOTE_ESCAPES else self.text

    def refusal(self, cause: str) -> ExpressionError:
        return ExpressionError(f"{{{{ {quoted(self.source)} }}}} {cause}")


def literal(text: str) -> Piece:
    return Piece(text, text, True)


def joined(pieces: Iterable[Piece]) -> str:
    return "".join([piece.text for piece in pieces])
