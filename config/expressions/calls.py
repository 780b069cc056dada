"""Matching a call with a function, filter or test, whose signature says what it takes."""

import inspect
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from ..errors import suggest
from .errors import ExpressionError
from .filters import FILTERS
from .functions import FUNCTIONS
from .operators import TESTS
from .values import as_number, as_text, kind_of

TABLES: dict[str, Mapping[str, Callable[..., Any]]] = {
    "function": FUNCTIONS,
    "filter": FILTERS,
    "test": TESTS,
}


def _whole(value: Any) -> int:
    number = as_number(value)
    if not -(2**63) <= number < 2**63 or number != int(number):
        raise ExpressionError("expected a whole number of at most 18 digits")
    return int(number)


def _only(kind: type, name: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ExpressionError(f"expected {name}, not {kind_of(value)}")
        return value

    return check


CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    Any: lambda value: value,
    str: as_text,
    str | None: lambda value: None if value is None else as_text(value),
    int: _whole,
    int | None: lambda value: None if value is None else _whole(value),
    int | Decimal: as_number,
    bool: _only(bool, "true or false"),
    list[Any]: _only(list, "a list"),
    Mapping[str, Any]: _only(Mapping, "a map"),
}
"""By a parameter's annotation."""


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    parameters: tuple[inspect.Parameter, ...]
    """The one that each argument goes to."""
    positional: int
    keywords: tuple[str, ...]
    """The names of the other arguments, as the flow spells them."""

    def converted(self, arguments: list[Any]) -> list[Any]:
        pairs = zip(self.parameters, arguments, strict=True)
        return [CONVERSIONS[parameter.annotation](value) for parameter, value in pairs]

    def apply(self, arguments: list[Any]) -> Any:
        values, count = self.converted(arguments), self.positional
        if not self.keywords:
            return self.function(*values)
        names = (parameter.name for parameter in self.parameters[count:])
        return self.function(*values[:count], **dict(zip(names, values[count:], strict=True)))


@cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """As flows spell them: `time_zone` is `timeZone`, but `replace_pairs` stays."""
    return {
        re.sub(r"_(?!pairs)(.?)", lambda found: found[1].upper(), name): parameter
        for name, parameter in inspect.signature(function).parameters.items()
    }


def resolve(kind: str, name: str, positional: int, keywords: list[str]) -> Call:
    if name not in TABLES[kind]:
        raise ExpressionError(f"unknown {kind} '{name}'; {suggest(name, TABLES[kind])}")
    function = TABLES[kind][name]
    known = _parameters(function)
    names = [*known]
    own = names if kind == "function" else names[1:]
    usage = f"{name} takes {', '.join(own) or 'no arguments'}"
    if names and known[names[-1]].kind is inspect.Parameter.VAR_POSITIONAL:
        names += names[-1:] * positional
        own = []
    if positional > len(names):
        raise ExpressionError(f"too many arguments: {usage}")
    given = names[:positional]
    for keyword in keywords:
        if keyword in given:
            raise ExpressionError(f"{name} is given {keyword} twice")
        if keyword not in own:
            raise ExpressionError(f"unknown argument '{keyword}': {usage}")
        given.append(keyword)
    for each, parameter in known.items():
        if each not in given and parameter.default is parameter.empty:
            raise ExpressionError(f"{name} needs the argument {each}")
    return Call(name, function, tuple(known[each] for each in given), positional, tuple(keywords))
