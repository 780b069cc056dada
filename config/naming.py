"""A `connection:` is a name from `headrace.yaml`, a URL, or a URL with keys beside it."""

from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import BeforeValidator, ValidationInfo

from . import remotes
from .model import UNSET_SECRET, Loading, Model

GENERAL = "connection:Connection"
MODELS = {
    "kafka": "kafka:KafkaCluster",
    **dict.fromkeys(("postgres", "postgresql"), "postgres:PostgresServer"),
    "duckdb": "duckdb:DuckDbFile",
}
"""By a URL's scheme, where that has keys of its own."""


@cache
def _load(path: str) -> type[Model]:
    model: type[Model] = resolve_name(f"{__package__}.{path}")
    return model


def model_of(value: Any, default: type[Model] | None = None) -> type[Model]:
    """By the scheme of its URL. While that is unknown, by the keys beside it."""
    if isinstance(value, Model):
        return type(value)
    if remote := remotes.model_for(value):
        return remote
    url = value.get("url") if isinstance(value, dict) else value
    if path := MODELS.get(str(url).partition(":")[0].strip().lower()):
        return _load(path)
    if "://" in str(url) and "{{" not in str(url).partition("://")[0]:
        return _load(GENERAL)
    keys = set(value) if isinstance(value, dict) else set()
    models = [default or _load(GENERAL), *map(_load, MODELS.values())]
    fitting = (m for m in models if keys <= {f.alias or n for n, f in m.model_fields.items()})
    return next(fitting, models[0])


def look_up(value: Any, info: ValidationInfo) -> Any:
    """The connection that a name stands for. Anything else is returned as it is."""
    if not isinstance(value, str) or ":" in value or value == UNSET_SECRET:
        return value
    return (info.context or Loading(Path())).connection(value)


def named_or_given(model: type[Model], kind: str, example: str) -> BeforeValidator:
    """For a field that takes a connection of this `kind`."""

    def resolve(value: Any, info: ValidationInfo) -> Model:
        value = look_up(value, info)
        connection = model_of(value, model).model_validate(value, context=info.context)
        found = getattr(connection, "kind", None)
        if found == "" and not isinstance(connection, model):  # its URL is a secret that is unset
            return model.model_validate(getattr(connection, "url", ""), context=info.context)
        if found not in (kind, "") or not isinstance(connection, model):
            raise ValueError(f"expected a connection such as {example}")
        return connection

    return BeforeValidator(resolve, json_schema_input_type=str | model)
