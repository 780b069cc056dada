"""The state of one rendering."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .limits import check_items, check_length
from .pieces import AUTHORS, Piece
from .values import as_text


class Binding(NamedTuple):
    """What `set` or `for` gave a name."""

    value: Any
    origins: frozenset[str]
    pieces: list[Piece] | None = None


class Scope:
    confined = False
    """The text being rendered is not the author's, so secrets and storage are out of its reach."""
    saw_secret = False
    depth = 0
    """Of calls of `render`."""
    turns = 0

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.variables = variables
        self.bound: dict[str, Binding] = {}

    def spend(self, turns: int) -> None:
        self.turns += turns
        check_items(self.turns)

    def origins(self, names: frozenset[str]) -> frozenset[str]:
        if not (bound := self.bound) or names.isdisjoint(bound):
            return names
        return frozenset().union(*(bound[n].origins if n in bound else {n} for n in names))

    def piece(self, value: Any, names: frozenset[str], source: str) -> Piece:
        origins = self.origins(names)
        check_length(len(text := as_text(value)))
        return Piece(text, value, origins <= AUTHORS, None, None, origins, source)
