"""The `csv` sink."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from ...config.model import refuse
from ...connections.file_sinks import TableFileSink
from ...engine.contracts import Context
from ...formats.options import CsvLayout

if TYPE_CHECKING:
    from .encoding import CsvEncoding


class CsvSink(CsvLayout, TableFileSink):
    """Writes rows to a CSV file, or to a series of them. A name that ends in `.gz` is gzipped."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.field_separator in self.null_marker:
            refuse("the null marker cannot hold the separator", "nullMarker")
        return self

    @property
    def field_separator(self) -> str:
        return self.separator or ("\t" if ".tsv" in self.file_name.suffixes else ",")

    def encoding(self, context: Context) -> "CsvEncoding":
        from .encoding import CsvEncoding

        return CsvEncoding(self)
