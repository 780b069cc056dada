"""Calling a flow function with nothing but `Pending` values, to learn its graph."""

import inspect
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from ..config.errors import Invalid
from .modules import current_line
from .options import with_retry
from .parameters import parameters_of
from .pending import Origin, Pending, Step, origin_of, substituted
from .spelling import spell

MAP_LIMIT = 8
MAX_STEPS = 2000
Function = Callable[..., Any]

_traces: list["Trace"] = []


def current() -> "Trace | None":
    return _traces[-1] if _traces else None


def required(what: str) -> "Trace":
    if not _traces:
        raise Invalid(f"{what} belongs in a flow function")
    return _traces[-1]


class Trace:
    def __init__(self, function: Function, keys: Mapping[str, Any]) -> None:
        self.function, self.keys = function, keys
        self.steps: dict[str, Step] = {}
        self.parameters = {each.name: each for each in parameters_of(function)}
        self._ids = {"dag"}
        self._calls = Counter[str]()
        if inspect.iscoroutinefunction(function):
            raise Invalid("a flow function cannot be async, though its tasks can")
        _traces.append(self)
        try:
            function(**{name: Pending(Origin("input", name)) for name in self.parameters})
        finally:
            _traces.pop()
        if not self.steps:
            raise Invalid("the flow function calls no task")

    def call(
        self,
        function: Function,
        keys: Mapping[str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Pending:
        _check_call(function, args, kwargs)
        return _result(self._add_call(function, keys, args, kwargs))

    def map(
        self,
        function: Function,
        keys: Mapping[str, Any],
        fixed: dict[str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Pending:
        if not (args or kwargs) or fixed.keys() & kwargs.keys():
            raise Invalid("expand() takes a list for each argument that partial() has not given")
        _check_call(function, args, fixed | kwargs)
        step = self._add_call(function, keys, (), fixed)
        step.items = self._add_call(combinations, {"id": f"{step.id}__items"}, args, kwargs)
        step.items.lists_items, step.items.after = True, step.after
        step.loop = self._unique(f"{step.id}__each")
        return _result(step)

    def builtin(self, kind: str, keys: Mapping[str, Any]) -> Pending:
        return _result(self._add(kind.rpartition(".")[2], {"type": kind, **keys}))

    def _add(self, name: str, keys: Mapping[str, Any]) -> Step:
        if len(self.steps) >= MAX_STEPS:
            raise Invalid(f"a flow may call {MAX_STEPS:,} tasks; for more, use .map()")
        step = Step(self._unique(str(keys.get("id", name))), current_line(), {})
        own = {key: value for key, value in with_retry(keys, self.keys).items() if key != "id"}
        step.keys = spell(own, lambda origin: _use(step, origin))
        self.steps[step.id] = step
        return step

    def _add_call(
        self,
        function: Function,
        keys: Mapping[str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Step:
        step = self._add(_name(function).strip("_<>"), {"type": "pythonFunction", **keys})
        step.function = function
        self._calls[_name(function)] += 1
        try:  # A copy, as the flow function may go on to change what it has passed.
            step.args, step.kwargs = substituted((args, kwargs), lambda origin: _use(step, origin))
        except TypeError as error:
            raise Invalid(f"an argument of '{step.id}' cannot be copied: {error}") from None
        return step

    def _unique(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}__{number}" for number in itertools.count(1)))
        self._ids.add(free := next(each for each in names if each not in self._ids))
        return free

    def identity(self, step: Step) -> str:
        """Calls of one function are told apart by their order, so each has its arguments' digest.

        If a run is resumed and the order has changed, no call is then taken for another.
        """
        name = _name(step.function)
        if self._calls[name] == 1:
            return name
        return f"{name}#{zlib.crc32(ascii(_constants([step.args, step.kwargs])).encode()):08x}"

    def document(self) -> tuple[dict[str, Any], list[int]]:
        """And the line of each entry of its dag."""
        steps = self.steps.values()
        entries = [self._entry(step) for step in steps]
        inputs = [each.declared() for each in self.parameters.values()]
        document = {
            "description": inspect.getdoc(self.function) or "",
            **spell(with_retry(self.keys, {}), lambda _: None, literal=False),
            "inputs": spell(inputs, lambda _: None),
            "tasks": [{"id": "dag", "type": "dag", "tasks": entries}],
        }
        return document, [step.line for step in steps]

    def _entry(self, step: Step) -> dict[str, Any]:
        task = {"id": step.id, **step.keys}
        if step.function:
            sources = [each for used in step.uses for each in (used, used.items) if each]
            task |= {"function": self.identity(step), "uses": _distinct(e.id for e in sources)}
            at_once = task.pop("mapLimit", MAP_LIMIT)
            if step.items:
                values = f"{{{{ outputs['{step.items.id}']['value'] }}}}"
                loop = {"id": step.loop, "type": "forEach", "values": values}
                task = loop | {
                    "concurrencyLimit": at_once,
                    "tasks": [task | {"items": step.items.id}],
                }
        earlier = filter(None, (step.items, *step.uses, *step.after))
        before = _distinct(each.loop or each.id for each in earlier)
        return {"task": task, "dependsOn": before}


def combinations(*args: Any, **kwargs: Any) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
    """The arguments of each call of a mapped task."""
    lists = [*args, *kwargs.values()]
    for each in lists:
        if not isinstance(each, list | tuple | range):
            raise Invalid(f"map() and expand() take a list, not a {type(each).__name__}")
    return [
        (chosen[: len(args)], dict(zip(kwargs, chosen[len(args) :], strict=True)))
        for chosen in itertools.product(*lists)
    ]


def _check_call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Invalid(f"{_name(function)}(): {error}") from None
    for cell in getattr(inspect.unwrap(function), "__closure__", None) or ():
        with suppress(ValueError):  # a variable that has no value yet
            if isinstance(held := cell.cell_contents, Pending):
                raise Invalid(f"{_name(function)}() uses {held!r}; pass that as an argument")


def _use(step: Step, origin: Origin) -> Pending:
    if origin.step:
        step.uses.append(origin.step)
    return Pending(origin)


def _result(step: Step) -> Pending:
    return Pending(Origin("result", step.id, step))


def _name(function: Function | None) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _distinct(ids: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(ids)]


def _constants(value: Any) -> Any:
    """As much of a value as is spelled the same in every process."""
    if isinstance(value, Pending):
        return origin_of(value).name, origin_of(value).path
    if isinstance(value, dict):
        return _constants([*value.items()])
    if isinstance(value, list | tuple):
        return [*map(_constants, value)]
    return value if isinstance(value, str | bytes | int | float | Decimal | date | PurePath) else 0
