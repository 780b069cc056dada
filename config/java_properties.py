"""Client properties as people have them: a map, pasted text, or the name of a file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import WithJsonSchema

from .expressions import Rendered, from_json, is_template
from .model import UNSET_SECRET, Loading, Model, Printed, refuse

JAAS = "sasl.jaas.config"
LOGIN_MODULE = f"{JAAS} module"
UNKNOWN = UNSET_SECRET
"""Stands for a value that is not known yet: a secret that is not set, or a task's expression."""

_ASSIGNMENT = re.compile(r"^[ \t]*[\w.-]+[ \t]*[=:]", re.MULTILINE)
_MODULE = re.compile(r"\s*(?:[\w$]+\.)*([\w$]+)\s+(?i:required|requisite|sufficient|optional)\b")
_EXPRESSION = r"\{\{.*?\}\}"

Properties = Annotated[dict[str, Printed], WithJsonSchema({"type": ["object", "string"]})]


class _Text(Model):
    properties: str


class _Map(Model):
    properties: dict[str, Printed]


def read_properties(given: Any, loading: Loading | None) -> dict[str, str] | None:
    """The value of a key called `properties`, with its secrets filled in. None if it is unknown.

    Each option of `sasl.jaas.config` is a property, such as `sasl.jaas.config username`. Text is
    parsed before it is rendered, so that a quote or a backslash in a secret stays what it is.
    """
    if isinstance(given, str) and (given := _parsed(given, loading)) is None:
        return None
    if isinstance(given, dict):
        given = _with_jaas_options(given)
    rendered = _Map.model_validate({"properties": given}, context=loading).properties
    known = {name: _known(value, loading) for name, value in rendered.items()}
    return _with_jaas_options(known)


def refuse_property(name: str, why: str) -> NoReturn:
    refuse(why, "properties", name.partition(" ")[0])


def _known(text: str, loading: Loading | None) -> str:
    is_open = loading and loading.expressions == "later" and is_template(text)
    return Rendered(UNKNOWN if is_open else text)


def _parsed(text: str, loading: Loading | None) -> Any:
    if not _ASSIGNMENT.search(text) or "{%" in text:
        text = _known(
            _Text.model_validate({"properties": text}, context=loading).properties, loading
        )
    if text == UNKNOWN:
        return None
    if text.lstrip().startswith('{"'):
        pairs = from_json(text)
    else:
        import javaproperties

        text = text if _ASSIGNMENT.search(text) else _file(text, loading)
        try:
            pairs = {name: value.strip() for name, value in javaproperties.loads(text).items()}
        except ValueError:
            refuse("a \\u starts no character; write a backslash as \\\\", "properties")
    return {name: _like(text, value) for name, value in pairs.items()}


def _file(name: str, loading: Loading | None) -> str:
    path = Path(loading.root if loading else "", name.strip())
    try:
        return Rendered(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        refuse(f"expected name=value lines, or a file of them; {name}: {cause}", "properties")


def _like(whole: str, part: Any) -> Any:
    """A part of rendered text is not rendered again."""
    return Rendered(part) if isinstance(whole, Rendered) and isinstance(part, str) else part


def _with_jaas_options(properties: Mapping[str, Any]) -> dict[str, Any]:
    text = properties.get(JAAS)
    if not isinstance(text, str) or text == UNKNOWN:
        return dict(properties)
    is_open = not isinstance(text, Rendered) and is_template(text)
    options = _jaas_options(text, _EXPRESSION if is_open else "(?!)")
    if options is None:
        if is_open:
            return dict(properties)  # it may be well formed once it is rendered
        refuse_property(JAAS, f'{JAAS}: expected a login module, required, and name="value" pairs')
    others = {name: value for name, value in properties.items() if name != JAAS}
    return {f"{JAAS} {name}": _like(text, value) for name, value in options.items()} | others


def _jaas_options(text: str, expression: str) -> dict[str, str] | None:
    if not (found := _MODULE.match(text)):
        return None
    option = re.compile(
        rf"""\s+([\w.-]+)\s*=\s*(?:(["'])((?:{expression}|\\.|(?!\2).)*+)\2"""
        rf"""|((?:{expression}|[^\s;"'])++))""",
        re.DOTALL,
    )
    options, end = {"module": found[1]}, found.end()
    while found := option.match(text, end):
        name, quote, quoted, bare = found.groups()
        options[name], end = re.sub(r"\\(.)", r"\1", quoted) if quote else bare, found.end()
    return options if text[end:].strip() in ("", ";") else None
