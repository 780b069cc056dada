"""The `parquet` sink."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from ...config.model import refuse
from ...connections.file_sinks import TableFileSink
from ...engine.contracts import Context

if TYPE_CHECKING:
    from .encoding import ParquetEncoding


class ParquetSink(TableFileSink):
    """Writes rows to a series of Parquet files, or replaces one. A file appears only whole."""

    guarantee = (
        "exactly once: rows and positions commit in a spool, which becomes a file as it closes"
    )
    appends = False

    mode: Literal["append", "replace", "segments"] | None = None
    """`segments`, unless it is `replace`, which swaps in the whole of each file or query at once.
    `append` is refused."""
    compression: Literal["zstd", "snappy", "gzip", "none"] = "zstd"
    """Of the pages inside the file."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode == "append":
            refuse("a Parquet file cannot be appended to; use segments or replace", "mode")
        if self.file_name.suffix == ".gz":
            refuse("Parquet is compressed inside; drop .gz, and choose with compression", "path")
        return self

    def encoding(self, context: Context) -> "ParquetEncoding":
        from .encoding import ParquetEncoding

        return ParquetEncoding(self, context.flow)
