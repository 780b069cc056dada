"""What an answer is to be written as."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator
from pydantic.alias_generators import to_camel

from ...config.errors import Invalid
from ...config.model import explain, refuse
from ...formats.options import CsvLayout, Separator, format_of_name

BY_FORMAT: dict[str | None, dict[str, str]] = {
    "csv": {"format": "csv"},
    "tsv": {"format": "csv", "separator": "\t"},
    "json": {"format": "jsonl"},  # as the json sink writes it
    "jsonl": {"format": "jsonl"},
    "parquet": {"format": "parquet"},
}
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
MEDIA_TYPES = {
    "table": "text/plain; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
}


class Output(CsvLayout):
    """All keys but `format` and `compression` are those of the `csv` sink."""

    format: Literal["table", "csv", "jsonl", "parquet"] = "table"
    compression: Literal["gzip", "zstd"] | None = None
    separator: Separator = ","

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format != "csv" and (stray := self.model_fields_set - {"format", "compression"}):
            refuse(f"{to_camel(min(stray))} is for CSV, and the format is {self.format}")
        if self.separator in self.null_marker:
            refuse("the null marker cannot hold the separator")
        if self.format == "parquet" and self.compression:
            refuse("Parquet is compressed inside; drop the name's last suffix")
        return self

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.format]

    @classmethod
    def of(cls, options: Mapping[str, Any], file: PurePath | None = None) -> Self:
        """What the options leave open follows the file's name. Raises `Invalid`."""
        implied = BY_FORMAT.get(format_of_name(file.name), {}) if file else {}
        if file and not implied and "format" not in options:
            raise Invalid(
                f"the name {file.name} does not say what to write; "
                "end it in .csv, .tsv, .jsonl or .parquet, or give the format"
            )
        keys = dict(implied) if options.get("format") in (None, implied.get("format")) else {}
        if file and (compression := COMPRESSIONS.get(file.suffix.lower())):
            keys["compression"] = compression
        try:
            return cls.model_validate(keys | dict(options))
        except ValidationError as error:
            raise Invalid(explain(error)) from None
