"""Write the reference pages in `docs/` from the models that validate flows."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.config import kestra
from headrace.config.flow import Flow
from headrace.config.model import Model
from headrace.config.plugins import Plugin, Role
from headrace.config.settings import Settings
from headrace.engine.contracts import Source, Trigger
from headrace.engine.runs.contracts import Group, Task
from headrace.formats.options import ReadOptions
from headrace.service.reference import describe_key, notes_on, origin
from headrace.service.schema import plugin_models, title_of

DOCS = Path(__file__).resolve().parent.parent / "docs"
MAIN, TRIGGERS, TASKS = "reference.md", "reference-triggers.md", "reference-tasks.md"
PAGE_OF: dict[Role, str] = {
    "stage": MAIN,
    "trigger": TRIGGERS,
    "condition": TRIGGERS,
    "task": TASKS,
}
GENERATED = (
    "<!-- Written by `make reference` from the models' docstrings. Edit those, not this page. -->"
)
KESTRA = f"Kestra's names for types are shown without `{kestra.PLUGIN}`."
INTRODUCTIONS = {
    MAIN: (
        "Reference",
        "Every key of a flow, of its stages and of `headrace.yaml`. "
        f"[Triggers]({TRIGGERS}) and [tasks]({TASKS}) have their own pages.\n"
        "[Flows](flows.md) explains how they fit together. A duration is written `500ms`, `30s`, "
        "`1h30m`, `7d`, `PT5M` or as seconds, and a size `64MB`, `1GiB` or as bytes.",
    ),
    TRIGGERS: ("Reference: triggers and conditions", KESTRA),
    TASKS: (
        "Reference: tasks",
        "An [expression](expressions.md) can stand for any value, apart from a list of tasks and "
        f"the keys that shape the run, such as `id`, `type` and `retry`.\n{KESTRA}",
    ),
}
UNIVERSAL = {
    Plugin: "Keys of every plugin",
    Trigger: "Keys of every trigger",
    Task: "Keys of every task",
}
SHARED = UNIVERSAL | {Group: "Keys of every group", ReadOptions: "Format keys"}
"""Titles for keys that several plugins inherit, which are listed once."""


def anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def sentence(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


class Section(NamedTuple):
    page: str
    title: str
    notes: Sequence[str] = ()


class Reference:
    def __init__(self) -> None:
        self._sections: dict[type[Model], Section] = {
            Flow: Section(MAIN, "Flow"),
            Settings: Section(MAIN, "Settings"),
        }
        self._parts: list[type[Model]] = []
        """The models that keys have as their values, in the order in which they turn up."""
        self._page = MAIN
        heirs: defaultdict[type[Model], list[tuple[str, str]]] = defaultdict(list)
        for role, page in PAGE_OF.items():
            for kind, model in sorted(
                plugin_models(role), key=lambda e: not issubclass(e[1], Source)
            ):
                self._add_plugin(role, kind, model)
                for base in dict.fromkeys(origin(model, name) for name in model.model_fields):
                    heirs[base].append((kind, page))
        for base, users in heirs.items():
            if len(users) > 1 and base not in self._sections:
                kinds = ", ".join(dict.fromkeys(kind for kind, _ in users))
                page = MAIN if base in (Plugin, ReadOptions) else users[-1][1]
                self._sections[base] = Section(page, SHARED.get(base, f"Keys of {kinds}"))

    def _add_plugin(self, role: Role, kind: str, model: type[Plugin]) -> None:
        notes = notes_on(role, kind, model)
        self._sections[model] = Section(PAGE_OF[role], title_of(kind, model), notes)

    def pages(self) -> dict[str, str]:
        """By file name."""
        main = sorted(self._sections, key=lambda each: each not in (Flow, Settings, *UNIVERSAL))
        return {
            page: self._text(page, [each for each in main if self._sections[each].page == page])
            for page in INTRODUCTIONS
        }

    def _text(self, page: str, models: list[type[Model]]) -> str:
        self._page = page
        heading, introduction = INTRODUCTIONS[page]
        lines = [f"# {heading}", "", GENERATED, "", introduction, ""]
        lines += [" · ".join(map(self._link, models)), ""]
        for model in models:
            lines += self._section("##", model)
            while self._parts:
                lines += self._section("###", self._parts.pop(0))
        return "\n".join(lines)

    def _link(self, model: type[Model]) -> str:
        page, title, _ = self._sections[model]
        return f"[{title}]({'' if page == self._page else page}#{anchor(title)})"

    def _section(self, level: str, model: type[Model]) -> Iterator[str]:
        fields, section = model.model_fields, self._sections[model]
        listed = {name: base for name in fields if (base := origin(model, name)) is not model}
        listed = {name: base for name, base in listed.items() if base in self._sections}
        notes = [sentence(inspect.cleandoc(model.__doc__ or "")), *section.notes]
        if bases := [each for each in dict.fromkeys(listed.values()) if each not in UNIVERSAL]:
            notes.append(f"More keys: {'; '.join(map(self._link, bases))}.")
        yield from (f"{level} {section.title}", "")
        if summary := " ".join(notes).strip():
            yield from (summary, "")
        if rows := [self._row(model, name) for name in fields if name not in listed]:
            yield from ("| Key | Value | Default | Meaning |", "|---|---|---|---|", *rows, "")

    def _row(self, model: type[Model], name: str) -> str:
        key = describe_key(model, name, self._part)
        return f"| `{key.key}` | {key.value} | {key.default} | {sentence(key.meaning)} |"

    def _part(self, model: type[Model]) -> str:
        if model not in self._sections:
            self._sections[model] = Section(self._page, model.__name__)
            self._parts.append(model)
        return self._link(model)


if __name__ == "__main__":
    for name, text in Reference().pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
