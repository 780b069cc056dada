"""The functions. A parameter's annotation says what its argument is converted to."""

import random
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from ..secrets import conceal, find_secret
from . import dates, documents
from .errors import ExpressionError, MissingValue, missing_secret
from .operators import inclusive_range, number
from .values import as_text, from_json


def _secret(key: str, subkey: str | None = None) -> str:
    if not key or "/" in key or "\0" in key:
        raise ExpressionError("that is not the name of a secret")
    try:
        value = find_secret(key)
    except ValueError as error:
        raise ExpressionError(str(error)) from None
    if value is None:
        raise MissingValue(missing_secret(key))
    if subkey is None:
        return value
    if not isinstance(fields := from_json(value), Mapping) or subkey not in fields:
        raise MissingValue(f"the secret {key} has no key {subkey}")
    return conceal(as_text(fields[subkey]))


def _from_json(json: Any) -> Any:
    return from_json(json) if isinstance(json, str) else json


def _max(*numbers: Any) -> Any:
    return max(numbers, key=number)


def _min(*numbers: Any) -> Any:
    return min(numbers, key=number)


def _uuid() -> str:
    return str(uuid.uuid4())


def _random_int(lower: int, upper: int) -> int:
    if upper <= lower:
        raise ExpressionError("upper must be greater than lower")
    return random.randrange(lower, upper)


# These give only their signatures: the evaluator does `render`, and a run brings the others.
def _render(to_render: Any, recursive: bool = True) -> None: ...
def _render_once(to_render: Any) -> None: ...
def _kv(key: str, namespace: str | None = None, error_on_missing: bool = True) -> None: ...
def _of_a_file(path: str) -> None: ...
def _error_logs() -> None: ...
def _current_each_output(outputs: Any) -> None: ...


OF_A_RUN: dict[str, Callable[..., Any]] = {
    "kv": _kv,
    "read": _of_a_file,
    "fileSize": _of_a_file,
    "fileExists": _of_a_file,
    "isFileEmpty": _of_a_file,
    "errorLogs": _error_logs,
    "currentEachOutput": _current_each_output,
}
OF_CHANCE: dict[str, Callable[..., Any]] = {
    "now": dates.now,
    "uuid": _uuid,
    "randomInt": _random_int,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **OF_A_RUN,
    **OF_CHANCE,
    "secret": _secret,
    "render": _render,
    "renderOnce": _render_once,
    "json": _from_json,
    "fromJson": _from_json,
    "yaml": documents.from_yaml,
    "max": _max,
    "min": _min,
    "range": inclusive_range,
}
