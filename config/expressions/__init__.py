"""Kestra's expression language: what stands in `{{ }}` and `{% %}`.

The targets (`sql`, `url`, `json`, `shell`, `python` and `path`) put a template's pieces together so
that each value stays a value in the text around it.
"""

from .errors import ExpressionError, MissingValue, missing_secret
from .parser import is_template
from .pieces import Piece
from .settings import Rendered, render_secrets
from .templates import Template, template
from .values import as_text, from_json, is_true, to_json

__all__ = [
    "ExpressionError",
    "MissingValue",
    "Piece",
    "Rendered",
    "Template",
    "as_text",
    "from_json",
    "is_template",
    "is_true",
    "missing_secret",
    "render_secrets",
    "template",
    "to_json",
]
