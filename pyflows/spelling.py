"""Python values as those of a flow document."""

import base64
import json
import math
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from ..config.errors import Invalid
from .pending import Origin, Pending, Template, origin_of


def spell(value: Any, use: Callable[[Origin], object], literal: bool = True) -> Any:
    """With `literal`, text comes out of rendering as it is. `use` is told of each `Pending`."""
    match value:
        case Pending():
            return f"{{{{ {_expression(value, use)} }}}}"
        case Template(source, values):
            names = (f"{{% set {name} = {_value(item, use)} %}}" for name, item in values.items())
            return "".join(names) + source
        case Mapping():
            return {spell(k, use, literal): spell(item, use, literal) for k, item in value.items()}
        case list() | tuple():
            return [spell(item, use, literal) for item in value]
    plain = _plain(value)
    if literal and isinstance(plain, str):
        return plain.replace("{", "{{ '{' }}") if _has_marks(plain) else plain
    return plain


def _has_marks(text: str) -> bool:
    return "{{" in text or "{%" in text or ("{#" in text and "#}" in text)


def _plain(value: Any) -> Any:
    match value:
        case float() if math.isfinite(value):
            return value
        case None | str() | int():
            return value
        case date() | time():
            return value.isoformat()
        case timedelta():
            return f"{value.total_seconds():f}s"
        case Decimal():
            return f"{value:f}"
        case PurePath():
            return str(value)
    raise Invalid(f"a flow's keys cannot hold this {type(value).__name__}")


def _value(value: Any, use: Callable[[Origin], object]) -> str:
    """A constant would count as the author's code. Listed beside the inputs, it counts as one."""
    spelled = _expression(value, use)
    return spelled if isinstance(value, Pending) else f"[{spelled}, inputs][0]"


def _expression(value: Any, use: Callable[[Origin], object]) -> str:
    match value:
        case Pending():
            use(origin := origin_of(value))
            return _root(origin) + "".join(f"[{_expression(key, use)}]" for key in origin.path)
        case Mapping():
            pairs = (f"{_expression(k, use)}: {_expression(v, use)}" for k, v in value.items())
            return f"{{ {', '.join(pairs)} }}"
        case list() | tuple():
            return f"[{', '.join(_expression(item, use) for item in value)}]"
        case Decimal() | float() if math.isfinite(value):
            return f"{Decimal(str(value)):f}"
    if isinstance(plain := _plain(value), str):
        if "'" in plain or "\\" in plain:  # the language has no escape for a backslash
            return f"('{base64.b64encode(plain.encode()).decode()}' | base64decode)"
        return f"'{plain}'"
    return json.dumps(plain)


def _root(origin: Origin) -> str:
    if not (step := origin.step):
        return f"inputs['{origin.name}']" if origin.kind == "input" else f"secret('{origin.name}')"
    if step.items:
        raise Invalid(f"the results of '{step.id}' go to a Python task, which may return them")
    return f"outputs['{step.id}']" + ("['value']" if step.function else "")
