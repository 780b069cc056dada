"""A template, parsed once and rendered many times."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from .analysis import Needs, origins
from .errors import ExpressionError
from .evaluation import evaluator
from .limits import check_length
from .nodes import Body, For, If, Print
from .parser import parse
from .pieces import Piece, joined, literal
from .scope import Scope
from .statements import located, runner
from .values import as_text

LONGEST_CACHED = 1 << 16


class Template:
    def __init__(self, source: str) -> None:
        body = parse(source)
        needs = Needs(body)
        self.source = source
        self.paths = frozenset(needs.paths)
        """The constant leading steps of each variable that must be there."""
        self.optional_paths = frozenset(needs.optional_paths - needs.paths)
        """Those that have a fallback, or are in a branch."""
        self.secrets = frozenset(needs.secrets)
        self.blocks = needs.blocks
        """Whether rendering may wait or take long, and so belongs in a thread."""
        self._body = body
        self._run = runner(body)
        only = body[0].expression if len(body) == 1 and isinstance(body[0], Print) else None
        self._only = (only, evaluator(only)) if only else None

    def render(self, variables: Mapping[str, Any]) -> str:
        return as_text(self.value(variables))

    def value(self, variables: Mapping[str, Any]) -> Any:
        """A template that is one expression keeps its type. Any other gives text."""
        if not self._only:
            return joined(self.pieces(variables))
        node, evaluate = self._only
        try:
            return evaluate(Scope(variables))
        except (ExpressionError, RecursionError) as error:
            raise located(error, node) from None

    def pieces(self, variables: Mapping[str, Any]) -> list[Piece]:
        return self.emit(Scope(variables))

    def sample(self) -> list[Piece]:
        """Pieces to check the text with before there are variables: each expression gives 1, each
        `if` takes its first branch, and each loop turns once."""
        return list(_sample(self._body))

    def emit(self, scope: Scope) -> list[Piece]:
        pieces: list[Piece] = []
        self._run(scope, pieces)
        check_length(sum([len(piece.text) for piece in pieces]))
        return pieces


def _sample(body: Body) -> Iterator[Piece]:
    for statement in body:
        match statement:
            case str():
                yield literal(statement)
            case Print(expression):
                yield Scope({}).piece(1, origins(expression), expression.source)
            case If(branches):
                yield from _sample(branches[0][1])
            case For(body=inner):
                yield from _sample(inner)


_cached = lru_cache(maxsize=4096)(Template)


def template(source: str) -> Template:
    return _cached(source) if len(source) <= LONGEST_CACHED else Template(source)
