"""What a flow function holds in place of values, which exist only in a run."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeVar

from ..config.errors import Invalid

T = TypeVar("T")
_SUBSTITUTE = -1
"""A key in the memo of `deepcopy` that is no object's id."""


@dataclass(eq=False)
class Step:
    """One call in a flow function."""

    id: str
    line: int
    keys: dict[str, Any]
    """For the task in the flow document."""
    function: Callable[..., Any] | None = None
    """A built-in task has none."""
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    uses: list["Step"] = field(default_factory=list)
    after: list["Step"] = field(default_factory=list)
    items: "Step | None" = None
    """Of a mapped task: the step that lists the arguments of each call."""
    loop: str = ""
    """Of a mapped task: the id of the `forEach` around it."""
    lists_items: bool = False


@dataclass(frozen=True)
class Origin:
    kind: Literal["result", "input", "secret"]
    name: str
    step: Step | None = None
    path: tuple[str | int, ...] = ()


class Pending:
    """A task's result, an input or a secret. It can be passed to a task, or indexed."""

    __slots__ = ("_origin",)

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __getitem__(self, key: str | int) -> "Pending":
        if type(key) not in (str, int):
            raise Invalid(f"{self!r} can be indexed only by a constant text or whole number")
        return Pending(replace(self._origin, path=(*self._origin.path, key)))

    def __rshift__(self, later: T) -> T:
        for step in _steps(later):
            step.after += _steps(self)
        return later

    def __lshift__(self, earlier: T) -> T:
        _steps(self)[0].after += _steps(earlier)
        return earlier

    def __rrshift__(self, earlier: object) -> "Pending":
        self << earlier
        return self

    def __rlshift__(self, later: object) -> "Pending":
        self >> later
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return memo[_SUBSTITUTE](self._origin) if _SUBSTITUTE in memo else self

    def __repr__(self) -> str:
        kind = "result of" if self._origin.step else self._origin.kind
        return f"the {kind} '{self._origin.name}'"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __iter__(self) -> NoReturn:
        self._refuse(", take a part with [0] or ['key'], or run a task for each item with .map()")

    def _refuse(self, advice: object = "") -> NoReturn:
        raise Invalid(
            f"{self!r} has no value while the flow is being laid out; "
            f"pass it to a task as an argument{advice}"
        )


def _refuse(self: Pending, *_: object) -> NoReturn:
    self._refuse()


_OPERATORS = "add sub mul truediv floordiv mod pow and or xor"
_USES = "bool str format len contains int float index hash fspath neg abs round eq ne lt le gt ge"
for _name in (*_USES.split(), *_OPERATORS.split(), *(f"r{each}" for each in _OPERATORS.split())):
    setattr(Pending, f"__{_name}__", _refuse)


@dataclass(frozen=True)
class Template:
    source: str
    values: Mapping[str, Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> NoReturn:
        raise Invalid("template() is for builtin(); a Python task has context()")


def origin_of(pending: Pending) -> Origin:
    return pending._origin


def substituted(value: T, substitute: Callable[[Origin], Any]) -> T:
    """A deep copy, with something else for each `Pending` in it."""
    return copy.deepcopy(value, {_SUBSTITUTE: substitute})


def _steps(value: object) -> list[Step]:
    if isinstance(value, list | tuple):
        return [step for each in value for step in _steps(each)]
    if isinstance(value, Pending) and (step := origin_of(value).step):
        return [step]
    raise Invalid(f">> and << order calls of tasks, as in first() >> second(), not {value!r}")
