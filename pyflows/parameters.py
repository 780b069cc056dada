"""A flow function's parameters as inputs, and a run's inputs as Python values."""

import inspect
import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from ..config.errors import Invalid

TYPES: dict[Any, str] = {
    str: "STRING",
    int: "INT",
    float: "FLOAT",
    Decimal: "FLOAT",
    bool: "BOOL",
    date: "DATE",
    time: "TIME",
    datetime: "DATETIME",
    timedelta: "DURATION",
    Path: "FILE",
    list: "ARRAY",
    dict: "JSON",
    Any: "JSON",
    Literal: "SELECT",
}


class Parameter(NamedTuple):
    name: str
    hint: Any
    default: Any
    required: bool

    def declared(self) -> dict[str, Any]:
        kind, inner = _kind(self.hint), get_args(self.hint)
        item = _kind(inner[0]) if kind is list and inner else Any
        if kind not in TYPES or item not in TYPES or item is Literal:
            raise Invalid(
                f"the parameter '{self.name}' cannot be an input; use str, int, float, Decimal, "
                "bool, date, time, datetime, timedelta, Path, list, dict or Literal"
            )
        keys: dict[str, Any] = {"id": self.name, "type": TYPES[kind], "required": self.required}
        if kind is Literal:
            keys["values"] = [*map(str, inner)]
        if item is not Any:
            keys["itemType"] = TYPES[item]
        return keys if self.default is None else keys | {"defaults": self.default}


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    found = []
    for name, each in inspect.signature(function, eval_str=True).parameters.items():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise Invalid(f"the parameter '{each}' cannot be an input; each is given by its name")
        default = None if each.default is each.empty else each.default
        hint = each.annotation
        if hint is each.empty:
            hint = str if default is None else type(default)
        if get_origin(hint) in (Union, UnionType):
            others = [member for member in get_args(hint) if member is not NoneType]
            hint = others[0] if len(others) == 1 else hint
        found.append(Parameter(name, hint, default, each.default is not None))
    return found


def typed(value: Any, hint: Any, file: Callable[[str], Path]) -> Any:
    """From JSON whose fractions are `Decimal`."""
    kind, inner = _kind(hint), get_args(hint)
    if value is None:
        return None
    if kind is list and inner:
        return [typed(item, inner[0], file) for item in value]
    if kind is Literal:
        return next(choice for choice in inner if str(choice) == value)
    if kind in (date, time, datetime):
        return kind.fromisoformat(value)
    if kind is timedelta:
        from ..config.model import seconds

        return timedelta(seconds=seconds(value))
    if kind is Path:
        return file(value)
    return kind(value) if kind in (float, Decimal) else with_floats(value)


def with_floats(value: Any) -> Any:
    """A fraction stays a `Decimal` only if a float would lose a digit of it."""
    if isinstance(value, list):
        return [*map(with_floats, value)]
    if isinstance(value, dict):
        return {key: with_floats(item) for key, item in value.items()}
    fits = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(value) if fits else value


def exactly(document: bytes) -> Any:
    return json.loads(document, parse_float=Decimal)


def _kind(hint: Any) -> Any:
    return get_origin(hint) or hint
