"""What each plugin's keys mean, from the models that validate them. The texts are Markdown."""

import inspect
import json
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import AwareDatetime
from pydantic.fields import FieldInfo

from ..config import kestra
from ..config.flow import Flow
from ..config.model import Duration, Model, Printed, Size, Texts
from ..config.plugins import Plugin, Role
from ..engine.contracts import Sink, Source, Trigger
from ..engine.runs.contracts import Task
from .api.operation import Reply
from .schema import ANY_PLUGIN, PLUGIN_VALIDATORS, plugin_models, title_of

NamePart = Callable[[type[Model]], str]
"""What to call a model that is a key's value."""
WORDS = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    AwareDatetime: "time",
    datetime: "time",
    Any: "any",
}
ALIASES: dict[str, Any] = {
    "duration": Duration,
    "size": Size,
    "text or list": Texts,
    "any": Printed,
}
UNITS: dict[str, dict[str, float]] = {
    "duration": {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001},
    "size": {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "B": 1},
}


class KeyReference(Reply):
    key: str
    value: str
    default: str
    """`required`, a value, or nothing."""
    meaning: str
    common: bool
    """Every plugin of its kind has it."""


class PluginSummary(Reply):
    title: str
    type: str = ""
    kind: str = ""
    """`trigger`, `source`, `transform`, `sink`, `task` or `condition`."""
    summary: str


class PartReference(Reply):
    title: str
    summary: str
    keys: list[KeyReference]


class PluginReference(PluginSummary):
    notes: list[str]
    keys: list[KeyReference]
    parts: list[PartReference]
    """The values that have keys of their own."""


@cache
def _plugins() -> dict[str, tuple[Role, str, type[Plugin]]]:
    found = ((role, *each) for role in ANY_PLUGIN for each in plugin_models(role))
    return {title_of(type, model): (role, type, model) for role, type, model in found}


def _summary(title: str) -> PluginSummary:
    _, type, model = _plugins()[title]
    kind = title.rpartition(" ")[2]
    return PluginSummary(title=title, type=type, kind=kind, summary=_line(model.__doc__))


def plugin_summaries() -> list[PluginSummary]:
    return [*map(_summary, _plugins())]


def reference_of(title: str) -> PluginReference | None:
    models: list[type[Model]]
    if title in _plugins():
        role, kind, model = _plugins()[title]
        about, notes, models = _summary(title), notes_on(role, kind, model), [model]
    elif title == Flow.__name__:
        about, notes, models = PluginSummary(title=title, summary=_line(Flow.__doc__)), [], [Flow]
    else:
        return None

    def name_part(part: type[Model]) -> str:
        if part not in models:
            models.append(part)
        return part.__name__

    own, *parts = (
        PartReference(
            title=each.__name__,
            summary=_line(each.__doc__),
            keys=[describe_key(each, name, name_part) for name in _own_first(each)],
        )
        for each in models  # which grows meanwhile
    )
    return PluginReference(**dict(about), notes=notes, keys=own.keys, parts=parts)


def _own_first(model: type[Model]) -> list[str]:
    return sorted(model.model_fields, key=lambda name: model.__mro__.index(origin(model, name)))


def notes_on(role: Role, kind: str, model: type[Plugin]) -> list[str]:
    names = [name for name, ours in kestra.NAMES[role].items() if ours == kind]
    shown = [name for name in names if name.removesuffix("Condition") not in {*names} - {name}]
    short = ", ".join(f"`{name.removeprefix(kestra.PLUGIN)}`" for name in shown)
    notes = [f"Delivery is {model.guarantee}."] if issubclass(model, Sink) else []
    return notes + ([f"In Kestra: {short}."] if names else [])


def describe_key(model: type[Model], name: str, name_part: NamePart) -> KeyReference:
    field = model.model_fields[name]
    key, value = field.alias or name, _value(field.annotation, name_part, field.metadata)
    meaning = _line(field.description)
    if name in model.templates and issubclass(model, Source):
        meaning += " It may use `trigger` and `inputs`."
    older = [old for old, new in model.older_keys.items() if new.split(".")[0] == key]
    if older := [f"`{each}`" for each in older if f"`{each}`" not in meaning]:
        meaning += f" Kestra's {', '.join(older)} can stand for it."
    common = origin(model, name) in (Plugin, Trigger, Task)
    default = _default(field, value)
    return KeyReference(key=key, value=value, default=default, meaning=meaning, common=common)


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


def _code(value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable()
    return f"`{value if plain else json.dumps(value)}`"


def origin(model: type[Model], name: str) -> type[Model]:
    """The class that declares a field."""
    return next(each for each in model.__mro__ if name in inspect.get_annotations(each))


def _value(annotation: Any, name_part: NamePart, metadata: Any = ()) -> str:
    for word, alias in ALIASES.items():
        if alias.__metadata__[-1] in metadata:
            return word
    for each in metadata:
        if role := PLUGIN_VALIDATORS.get(getattr(each, "func", None)):
            return role
    arguments = [each for each in get_args(annotation) if each is not type(None)]
    if hasattr(annotation, "__metadata__"):
        return _value(arguments[0], name_part, annotation.__metadata__)
    if get_origin(annotation) is Literal:
        return " or ".join(map(_code, sorted(arguments)))
    if get_origin(annotation) in (list, dict):
        container = "list" if get_origin(annotation) is list else "map"
        return f"{container} of {_value(arguments[-1], name_part)}"
    if arguments:
        return " or ".join(_value(each, name_part) for each in arguments)
    if annotation not in WORDS and issubclass(annotation, Model):
        return name_part(annotation)
    return WORDS.get(annotation, annotation.__name__)


def _default(field: FieldInfo, value: str) -> str:
    if field.is_required():
        return "required"
    if (
        field.default_factory
        or field.default in (None, "", [], {})
        or isinstance(field.default, Model)
    ):
        return ""
    for unit, factor in UNITS.get(value, {}).items():
        if field.default and (count := field.default / factor).is_integer():
            return f"`{count:.0f}{unit}`"
    return _code(field.default)
