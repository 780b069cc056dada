"""Where a DuckDB database is."""

from typing import Annotated, Any, ClassVar

from pydantic import model_validator

from .model import Model
from .naming import named_or_given

EXAMPLE = "duckdb:data/shop.duckdb"


class DuckDbFile(Model):
    """A `duckdb:` URL, or these keys."""

    kind: ClassVar[str] = "duckdb"

    url: str
    """`duckdb:` and the path of the file."""

    @model_validator(mode="before")
    @classmethod
    def _expand_url(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data


DuckDbConnection = Annotated[DuckDbFile, named_or_given(DuckDbFile, "duckdb", EXAMPLE)]
