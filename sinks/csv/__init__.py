"""The `csv` sink."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from ...config.model import refuse
from ...connections.file_sinks import TableFileSink
from ...engine.contracts import Context
from ...formats.options import Separator

if TYPE_CHECKING:
    from .encoding import CsvEncoding


class CsvSink(TableFileSink):
    """Writes rows to a CSV file, or to a series of them. A name that ends in `.gz` is gzipped."""

    separator: Separator | None = None
    """A comma, or a tab for `.tsv`."""
    header: bool = True
    """Start each file with the column names."""
    quote: Literal["minimal", "all"] = "minimal"
    """Which values are quoted. NULL never is."""
    null_marker: str = Field("", pattern=r'^[^"\r\n]*$')
    """What NULL is written as. Text that spells the same is quoted."""
    line_end: Literal["lf", "crlf"] = "lf"
    """What ends a row."""
    guard_formulas: bool = True
    """Put `'` before text that a spreadsheet would run. Headrace takes it off when it reads."""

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
