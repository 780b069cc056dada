"""Write `docs/reference.md` from the models that validate flows."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import AwareDatetime
from pydantic.fields import FieldInfo

from headrace.config.flow import Flow
from headrace.config.model import Duration, Model, Size, Texts
from headrace.config.plugins import Plugin
from headrace.config.settings import Settings
from headrace.engine.contracts import Sink, Source, Trigger
from headrace.formats.options import ReadOptions
from headrace.service.schema import plugin_models

PAGE = Path(__file__).resolve().parent.parent / "docs/reference.md"
INTRODUCTION = """\
# Reference

<!-- Written by `make reference` from the models' docstrings. Edit those, not this page. -->

Every key of a flow and of `headrace.yaml`. [Flows](flows.md) explains how they fit together.
A duration is written `500ms`, `30s`, `1h30m`, `7d`, `PT5M` or as seconds, and a size `64MB`, `1GiB`
or as bytes.
"""
SHARED = {Plugin: "Keys of every trigger and stage", ReadOptions: "Format keys"}
"""Keys that many plugins inherit, which are listed once."""
WORDS = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    AwareDatetime: "time",
    Any: "any",
    Plugin: "plugins",
}
ALIASES = {"duration": Duration, "size": Size, "text or list": Texts}
UNITS = {
    "duration": {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001},
    "size": {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "B": 1},
}


def link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def sentence(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


def title_of(kind: str, model: type[Plugin]) -> str:
    roles = {Trigger: "trigger", Source: "source", Sink: "sink"}
    return f"{kind} {next((roles[r] for r in roles if issubclass(model, r)), 'transform')}"


class Page:
    def __init__(self) -> None:
        self._parts: list[type[Model]] = []
        """The models that keys have as their values, in the order in which they turn up."""

    def text(self) -> str:
        plugins = plugin_models("trigger") + plugin_models("stage")
        plugins.sort(key=lambda each: not issubclass(each[1], Trigger | Source))
        titled: dict[str, type[Model]] = {"Flow": Flow, "Settings": Settings}
        titled |= {title_of(kind, model): model for kind, model in plugins}
        titled |= {title: model for model, title in SHARED.items()}
        lines = [INTRODUCTION, " · ".join(map(link, titled)), ""]
        for title, model in titled.items():
            known = len(self._parts)
            lines += self._section(f"## {title}", model)
            while known < len(self._parts):
                lines += self._section(f"### {self._parts[known].__name__}", self._parts[known])
                known += 1
        return "\n".join(lines)

    def _section(self, heading: str, model: type[Model]) -> Iterator[str]:
        bases = [base for base in SHARED if issubclass(model, base) and model is not base]
        notes = [sentence(inspect.cleandoc(model.__doc__ or ""))]
        if issubclass(model, Sink):
            notes.append(f"Delivery is {model.guarantee}.")
        if ReadOptions in bases:
            notes.append(f"It also takes the {link(SHARED[ReadOptions].lower())}.")
        yield from (heading, "")
        if summary := " ".join(notes).strip():
            yield from (summary, "")
        yield from ("| Key | Value | Default | Meaning |", "|---|---|---|---|")
        for name, field in model.model_fields.items():
            if not any(name in base.model_fields for base in bases):
                value = self._value(field.annotation, field.metadata)
                meaning = sentence(field.description)
                if name in model.templates:
                    meaning += " It may use `trigger` and `inputs`."
                yield f"| `{field.alias or name}` | {value} | {default(field, value)} | {meaning} |"
        yield ""

    def _value(self, annotation: Any, metadata: Any = ()) -> str:
        for word, alias in ALIASES.items():
            if alias.__metadata__[-1] in metadata:
                return word
        arguments = [each for each in get_args(annotation) if each is not type(None)]
        if hasattr(annotation, "__metadata__"):
            return self._value(arguments[0], annotation.__metadata__)
        if get_origin(annotation) is Literal:
            return " or ".join(f"`{each}`" for each in sorted(arguments))
        if get_origin(annotation) in (list, dict):
            container = "list" if get_origin(annotation) is list else "map"
            return f"{container} of {self._value(arguments[-1])}"
        if arguments:
            return " or ".join(map(self._value, arguments))
        if annotation not in WORDS and issubclass(annotation, Model):
            if annotation not in self._parts:
                self._parts.append(annotation)
            return link(annotation.__name__)
        return WORDS.get(annotation, annotation.__name__)


def default(field: FieldInfo, value: str) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", [], {}) or isinstance(field.default, Model):
        return ""
    for unit, factor in UNITS.get(value, {}).items():
        if field.default and (count := field.default / factor).is_integer():
            return f"`{count:.0f}{unit}`"
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


if __name__ == "__main__":
    PAGE.write_text(Page().text(), encoding="utf-8")
