"""How a flow says what its bytes are."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from ..config.model import Model, refuse
from ..engine.messages import Decoder

Format = Literal["json", "jsonl", "csv", "tsv", "ion", "xlsx", "parquet", "zip", "text", "bytes"]
Packing = Literal["gzip", "zstd", "zip", "parquet", "ole"]

MAX_RECORD_BYTES = 16 << 20
BY_SUFFIX: dict[str, Format] = {
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "ion": "ion",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "parquet": "parquet",
    "zip": "zip",
}
MAGIC_BYTES = 8
BY_MAGIC: dict[bytes, Packing] = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # a skippable frame, which pzstd starts with
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1\x15": "parquet",
    b"\xd0\xcf\x11\xe0": "ole",
}
_MAGICS = tuple(BY_MAGIC)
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
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.apache.parquet": "parquet",
    "application/zip": "zip",
    "application/x-zip-compressed": "zip",
}


class Records(NamedTuple):
    decoder: Decoder
    records: list[bytes]
    lines: Sequence[int]
    """In xlsx and Parquet, the numbers of the rows."""
    member: str = ""
    """The file in a zip archive that they come from."""

    def place(self, name: str) -> str:
        """Where they are in the input of this name, when a line's number is put after it."""
        return f"{name}/{self.member}:" if self.member else f"{name}:"


class Unreadable(Exception):
    """The input cannot be split into records from this line on."""

    def __init__(self, line: int, cause: str, member: str = "") -> None:
        super().__init__(f"{member}{', ' * bool(member)}line {line}: {cause}")
        self.line, self.cause, self.member = line, cause, member


def is_packed(start: bytes) -> bool:
    """Whether an input that starts so is something other than text."""
    return start.startswith(_MAGICS)


def packing_of(start: bytes) -> Packing | None:
    return next((kind for magic, kind in BY_MAGIC.items() if start.startswith(magic)), None)


def format_of_name(name: str) -> Format | None:
    return BY_SUFFIX.get(re.sub(r"\.(gz|zstd?)$", "", name.lower()).rpartition(".")[2])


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
    records: str | None = Field(None, min_length=1)
    """Where the array of records is in a JSON document, such as `data.items`."""
    sheet: str | PositiveInt | None = None
    """The sheet of an xlsx workbook, by name or counted from 1. It is needed where several hold
    data."""
    members: str | None = None
    """The files to read in a zip archive, such as `*.csv`. By default all, in order of name."""
    separator: Annotated[str, AfterValidator(_padded_separator)] | None = None
    """Between CSV fields: a character, or one and a space. By default the first rows decide among
    `,` `;` tab and `|`."""
    header: ColumnNames | None = None
    """The column names, for CSV that has no header line."""
    skip_rows: int | None = Field(None, ge=0)
    """Lines above the CSV header. By default, a title is skipped where it plainly is one."""
    null_marker: str | None = None
    """The unquoted CSV text that means NULL. By default that is an empty field."""
    encoding: Encoding | None = None
    """Such as `cp1252`, for text without a byte-order mark. By default UTF-8."""

    @model_validator(mode="after")
    def _check_records(self) -> Self:
        if self.records and self.format not in (None, "json", "zip"):
            refuse(
                f"records is a path into a JSON document, but format is {self.format}", "records"
            )
        return self


class CsvLayout(Model):
    """How CSV is written, by the sink and by a query."""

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
