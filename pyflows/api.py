"""`flow`, `task`, `builtin` and `template`."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Generic, Literal, TypeVar, cast, overload

from ..config.errors import Invalid
from . import tracing
from .options import flow_keys, task_keys
from .pending import Template

R = TypeVar("R")
Function = Callable[..., Any]
Seconds = timedelta | float | str


class Task(Generic[R]):
    """In a flow function, a call adds a task to the flow. Anywhere else, it is a plain call."""

    def __init__(self, function: Callable[..., R], options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self._options = function, options
        self._keys = task_keys(options)

    def __call__(self, *args: Any, **kwargs: Any) -> R:
        if trace := tracing.current():
            return cast(R, trace.call(self.function, self._keys, args, kwargs))
        return self.function(*args, **kwargs)

    def override(self, **options: Any) -> "Task[R]":
        """The same function with other options, such as an `id`."""
        return Task(self.function, {**self._options, **options})

    def partial(self, **fixed: Any) -> "Partial[R]":
        """Give the arguments that are the same in each call of `map` or `expand`."""
        return Partial(self.function, self._keys, fixed)

    def map(self, items: Iterable[Any], /) -> list[R]:
        """One task run for each item. The result is the list of theirs, in order."""
        return self.partial().map(items)

    def expand(self, **lists: Iterable[Any]) -> list[R]:
        """One task run for each combination of the lists' items."""
        return self.partial().expand(**lists)


class Partial(Generic[R]):
    def __init__(
        self, function: Callable[..., R], keys: dict[str, Any], fixed: dict[str, Any]
    ) -> None:
        self._function, self._keys, self._fixed = function, keys, fixed

    def map(self, items: Iterable[Any], /) -> list[R]:
        return self._over((items,), {})

    def expand(self, **lists: Iterable[Any]) -> list[R]:
        return self._over((), lists)

    def _over(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[R]:
        trace = tracing.required("map() or expand()")
        return cast(list[R], trace.map(self._function, self._keys, self._fixed, args, kwargs))


class Flow:
    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        self.function, self.options = function, options
        self.keys = {"id": function.__name__, **flow_keys(options)}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In another flow it adds its tasks to that one. At the end of its file it does nothing."""
        if tracing.current():
            return self.function(*args, **kwargs)
        if args or kwargs:
            raise Invalid("a flow's inputs are given to a run, or are its parameters' defaults")
        return self


@overload
def task(function: Callable[..., R], /) -> Task[R]: ...
@overload
def task(
    *,
    id: str = ...,
    retries: int = ...,
    retry_delay: Seconds = ...,
    timeout: Seconds = ...,
    **keys: Any,
) -> Callable[[Callable[..., R]], Task[R]]: ...
def task(function: Function | None = None, /, **options: Any) -> Any:
    """Make a function, sync or async, a task. Other keys are those of any task, in snake_case."""
    return _decorate(Task, function, options)


@overload
def flow(function: Function, /) -> Flow: ...
@overload
def flow(
    *,
    id: str = ...,
    schedule: str | None = ...,
    timezone: str = ...,
    start_date: date | str = ...,
    catchup: bool | Literal["last"] = ...,
    tags: Iterable[str] = ...,
    retries: int = ...,
    retry_delay: Seconds = ...,
    max_active_runs: int = ...,
    triggers: Sequence[Mapping[str, Any]] = ...,
    **keys: Any,
) -> Callable[[Function], Flow]: ...
def flow(function: Function | None = None, /, **options: Any) -> Any:
    """Make a function a flow: its parameters are the inputs, and the tasks that it calls are the
    graph. Other keys are those of any flow, in snake_case."""
    return _decorate(Flow, function, options)


def _decorate(kind: Callable[..., Any], function: object, options: dict[str, Any]) -> Any:
    if function is None:
        return lambda function: kind(function, options)
    if not callable(function):
        raise Invalid("give the options of @flow and @task by name, as in id='orders'")
    return kind(function, options)


def builtin(type: str, /, **keys: Any) -> Any:
    """Add a task of any type that YAML has. The result is its outputs. Text is taken as it is."""
    return tracing.required("builtin()").builtin(type, task_keys(keys))


def template(source: str, /, **values: Any) -> Any:
    """For `builtin`: text with `{{ }}` expressions, which may use these values by name."""
    return Template(source, values)
