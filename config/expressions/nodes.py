"""The syntax tree."""

from typing import Any, NamedTuple


class Node(NamedTuple):
    """An expression."""

    kind: str
    """`literal`, `name`, `index`, `list`, `map`, `function`, `filter`, `test`, or an operator."""
    source: str
    operands: tuple["Node", ...] = ()
    value: Any = None
    """A literal's value, a variable's name, or the `Call` of a function, filter or test."""


class Print(NamedTuple):
    expression: Node


class Set(NamedTuple):
    name: str
    expression: Node


class If(NamedTuple):
    branches: list[tuple[Node, "Body"]]
    otherwise: "Body"


class For(NamedTuple):
    name: str
    items: Node
    body: "Body"
    otherwise: "Body"


Statement = str | Print | Set | If | For
Body = list[Statement]
