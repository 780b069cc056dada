"""YAML in which `{{ }}` is only text, and a number may have any number of digits."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ...config.document import Document, Location, Numeral
from ...config.model import Loading, Model, validate

M = TypeVar("M", bound=Model)
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+|-?[1-9][0-9]*")


class ExactDocument(Document):
    def _convert(self, node: yaml.Node, location: Location) -> Any:
        value = super()._convert(node, location)
        is_bare = isinstance(node, yaml.ScalarNode) and not node.style
        return (
            Numeral(value) if is_bare and type(value) is str and NUMBER.fullmatch(value) else value
        )


def read(model: type[M], document: Document) -> M:
    return validate(model, document, Loading(Path(), expressions="rendered"))
