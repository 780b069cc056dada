"""Where a schema registry is, and how to log in to it."""

from typing import Any

from pydantic import Field, model_validator

from .model import Model


class SchemaRegistry(Model):
    """A URL, or these keys."""

    url: str = Field(repr=False)
    """`https://host:port`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_url(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data
