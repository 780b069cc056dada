"""Changing values in YAML text, so that every other line and comment stays as it is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from ...config.document import CONSTANTS, INTEGER, Document
from ...config.errors import Invalid
from ...config.expressions import as_text

PLAIN = re.compile(r"[\w/][\w./@%+=,?&~:-]*(?<!:)", re.ASCII)
GONE = object()


@dataclass
class _Node:
    start: int
    end: int
    """Of its last character, without the comments and blank lines that follow."""
    is_mapping: bool = False
    is_flow: bool = False
    pairs: "dict[str, tuple[_Node, _Node]]" = field(default_factory=dict)
    """Each key with its value."""
    text: str = ""


def spliced(text: str, wanted: dict[str, Any], name: str) -> str:
    """The text of a mapping, changed to say `wanted`. Messages call it `name`."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    text = text.replace(line_end, "\n")
    data = Document(text, name).data or {}
    with suppress(yaml.YAMLError, KeyError, Invalid):
        for path, value in [*_differences(data, wanted)]:
            text = _with(text, path, value)
        if _same(Document(text, name).data or {}, wanted):
            return text.replace("\n", line_end)
    raise Invalid(
        f"{name}: this entry cannot be changed alone, as with a YAML anchor; edit the file"
    )


def _same(old: Any, new: Any) -> bool:
    """A form gives text for a number, and a key that has lost its last line has no value."""
    old = {} if old is None and new == {} else old
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    return as_text(old) == as_text(new)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[list[str], Any]]:
    """Removals come last, so that a mapping is empty only at the end."""
    for key, value in new.items():
        before = old.get(key, GONE)
        if isinstance(before, dict) and isinstance(value, dict) and before:
            yield from (([key, *path], item) for path, item in _differences(before, value))
        elif before is GONE or not _same(before, value):
            yield [key], value
    yield from (([key], GONE) for key in old if key not in new)


def _with(text: str, path: list[str], value: Any) -> str:
    node, (*outer, key) = _parsed(text), path
    if not node.is_mapping:  # there are comments at most
        return _inserted(text, len(text.rstrip()), _lines(key, value, 0))
    for step in outer:
        node = node.pairs[step][1]
    if not node.is_mapping:
        raise KeyError(key)
    return (_in_flow if node.is_flow else _in_block)(text, node, key, value)


def _in_block(text: str, mapping: _Node, key: str, value: Any) -> str:
    first, _ = next(iter(mapping.pairs.values()))
    indent = first.start - _line_start(text, first.start)
    if key not in mapping.pairs and value is not GONE:
        return _inserted(text, mapping.end, _lines(key, value, indent))
    name, old = mapping.pairs[key]
    start, end = _line_start(text, name.start), _line_end(text, old.end)
    if value is GONE:
        return text[:start] + text[end + 1 :]
    head, *rest = _lines(key, value, indent)
    is_one_line = "\n" not in text[start:end]
    after = text[old.end : end] if is_one_line else text[name.end : _line_end(text, name.end)]
    comment = re.search(r"\s+#.*" if is_one_line else r"(?<=^:)\s+#.*", after)
    return text[:start] + "\n".join([head + (comment[0] if comment else ""), *rest]) + text[end:]


def _in_flow(text: str, mapping: _Node, key: str, value: Any) -> str:
    """What is written is JSON, as the whole file may be."""
    if key not in mapping.pairs and value is not GONE:
        ends = [item.end for _, item in mapping.pairs.values()]
        at, pair = max(ends, default=mapping.end - 1), json.dumps({key: value})[1:-1]
        return text[:at] + ", " * bool(ends) + pair + text[at:]
    name, old = mapping.pairs[key]
    if value is not GONE:
        return f"{text[: name.end]}: {json.dumps(value)}{text[old.end :]}"
    if comma := re.compile(r"\s*, *").match(text, old.end):
        return text[: name.start] + text[comma.end() :]
    return re.sub(r",\s*\Z", "", text[: name.start]) + text[old.end :]


def _inserted(text: str, after: int, lines: list[str]) -> str:
    """Below the line that has this place."""
    at = _line_end(text, after)
    return text[:at] + "\n" * bool(at) + "\n".join(lines) + (text[at:] or "\n")


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return found if (found := text.find("\n", at)) >= 0 else len(text)


def _lines(key: str, value: Any, indent: int) -> list[str]:
    head = f"{' ' * indent}{_scalar(key)}:"
    if not (isinstance(value, dict) and value):
        return [f"{head} {_scalar(value)}"]
    return [head, *(line for pair in value.items() for line in _lines(*pair, indent + 2))]


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if PLAIN.fullmatch(value) and value not in CONSTANTS and not INTEGER.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def _parsed(text: str) -> _Node:
    """PyYAML's own nodes would put an alias where its anchor is."""
    events = yaml.parse(text, Loader=yaml.BaseLoader)
    first = next((each for each in events if isinstance(each, yaml.NodeEvent)), None)
    return _node(first, events, text) if first else _Node(0, 0)


def _node(event: Any, events: Iterator[Any], text: str) -> _Node:
    node = _Node(event.start_mark.index, event.end_mark.index)
    if not isinstance(event, yaml.CollectionStartEvent):
        node.end = node.start + len(text[node.start : node.end].rstrip())
        node.text = getattr(event, "value", "")
        return node
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_node(inner, events, text))
    node.is_flow, node.is_mapping = (
        bool(event.flow_style),
        isinstance(event, yaml.MappingStartEvent),
    )
    node.end = inner.end_mark.index if node.is_flow else items[-1].end  # type: ignore[union-attr]
    if node.is_mapping:
        node.pairs = {k.text: (k, v) for k, v in zip(items[::2], items[1::2], strict=True)}
    return node
