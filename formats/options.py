"""How a flow says what its bytes are."""

import codecs
from collections import Counter
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from ..config.model import Model

Format = Literal["json", "jsonl", "csv", "tsv", "ion", "text", "bytes"]

MAX_RECORD_BYTES = 16 << 20
BY_SUFFIX: dict[str, Format] = {
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "ion": "ion",
}
BY_MEDIA_TYPE: dict[str, Format] = {
    "application/json": "json",
    "text/json": "json",
    "application/x-ndjson": "jsonl",
    "application/ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/jsonlines": "jsonl",
    "text/csv": "csv",
    "application/csv": "csv",
    "text/tab-separated-values": "tsv",
}


class Unreadable(Exception):
    """The input cannot be split into records from this line on."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


def format_of_name(name: str) -> Format | None:
    return BY_SUFFIX.get(name.lower().removesuffix(".gz").rpartition(".")[2])


def format_of_media_type(media_type: str) -> Format | None:
    return "json" if media_type.endswith("+json") else BY_MEDIA_TYPE.get(media_type)


def _separator(value: str) -> str:
    value = {"tab": "\t", "\\t": "\t"}.get(value, value)
    if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n':
        raise ValueError("expected one character such as , ; | or the word tab")
    return value


def _encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except LookupError:
        raise ValueError(f"unknown encoding '{name}'; try utf-8, cp1252 or latin-1") from None
    return codecs.lookup(name).name


def _padded_separator(value: str) -> str:
    return f"{_separator(value[0])} " if value[1:] == " " else _separator(value)


def _distinct(names: list[str]) -> list[str]:
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")
    return names


Separator = Annotated[str, AfterValidator(_separator)]
Encoding = Annotated[str, AfterValidator(_encoding)]
ColumnNames = Annotated[list[str], Field(min_length=1), AfterValidator(_distinct)]


class ReadOptions(Model):
    headless: ClassVar[bool] = False
    """CSV has no header line, and its columns are numbered."""

    format: Format | None = None
    """By default Kafka values are `json`, and the name or `Content-Type` decides elsewhere.
    `text` and `bytes` give one field, `value`."""
    separator: Annotated[str, AfterValidator(_padded_separator)] | None = None
    """Between CSV fields: a character, or one and a space. By default the first rows decide among
    `,` `;` tab and `|`."""
    header: ColumnNames | None = None
    """The column names, for CSV that has no header line."""
    skip_rows: int | None = Field(None, ge=0)
    """Lines above the CSV header. By default, a title with an empty row below it is skipped."""
    null_marker: str | None = None
    """The unquoted CSV text that means NULL. By default that is an empty field."""
    encoding: Encoding | None = None
    """Such as `utf-16` or `cp1252`. By default UTF-8."""
