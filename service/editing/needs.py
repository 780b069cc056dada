"""The connections and secrets that a flow names, whether it is valid or not."""

import re
from collections.abc import Iterator
from typing import Any

from ...config.document import Document

KINDS = ("mysql", "postgres", "kafka", "mqtt", "sftp", "s3", "duckdb")
CALL = r"""\b{}\(\s*(?:key\s*=\s*)?\\?["']+([\w.-]{{1,200}})\\?["']"""
NAME = re.compile(r"[^:{}]{1,200}")


def connections_in(document: Document | None, text: str, python: bool) -> dict[str, str | None]:
    """Each with the kind that its use implies."""
    found: dict[str, str | None] = dict.fromkeys(_called("connection", text) if python else ())
    for name, kind in _named(document.data if document else None, ""):
        found[name] = found.get(name) or kind
    return found


def secrets_in(text: str) -> list[str]:
    return _called("secret", text)


def _called(function: str, text: str) -> list[str]:
    code = re.sub(r"(?m)^\s*#.*", "", text)
    return list(dict.fromkeys(re.findall(CALL.format(function), code)))


def _named(value: Any, type: str) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, list):
        for each in value:
            yield from _named(each, type)
    elif isinstance(value, dict):
        type = str(value.get("type", type)).lower()
        if isinstance(name := value.get("connection"), str) and NAME.fullmatch(name):
            yield name, next((kind for kind in KINDS if kind in type), None)
        for each in value.values():
            yield from _named(each, type)
