"""Tasks that convert to and from row files: CSV and JSON both ways, xlsx and Parquet in."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from ..config.errors import Failure
from ..config.model import TimeZone
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread, iterate_in_thread
from ..formats.options import Encoding, ReadOptions, Separator, Unreadable

Steps = Generator[int, None, None]
MOST_WARNINGS = 100
READER_KEYS = {
    "set separator": "set fieldSeparator",
    "set skipRows": "set titleRows",
    "set the encoding": "set charset",
    "set encoding": "set charset",
}
"""The reader's advice names the keys of a pipeline."""


def _double_quote(value: object) -> object:
    if value != '"':
        raise ValueError("only the double quote can enclose text")
    return value


Quote = Annotated[str, BeforeValidator(_double_quote)]


class _FromFile(Task):
    source: str = Field(alias="from")
    """The file's URI. It may be in gzip, zstd or zip."""

    @property
    def repeatable(self) -> bool:
        return True


class _Convert(_FromFile):
    suffix: ClassVar[str] = "ion"

    @abstractmethod
    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        """Each step runs in a thread, and gives the number of rows so far."""

    async def run(self, job: Job) -> Outputs:
        source, target = job.file(self.source), job.new_file(f"{self.id}.{self.suffix}")
        notes = list[str]()
        with _failing(source):
            size = await _count(self._convert(source, target.path, notes))
        for note in notes:
            job.log(_in_our_words(note), "WARN")
        return {"uri": target.uri, "size": size}


class _ConvertText(_Convert):
    charset: Encoding = "utf-8"
    """Of the CSV or JSON, such as `windows-1252`."""


async def _count(steps: Steps) -> int:
    size = 0
    with closing(steps):
        async for count in iterate_in_thread(steps):
            size = count
    return size


@contextmanager
def _failing(source: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise Failure(_in_our_words(f"{source.name}, {error}")) from None


def _in_our_words(message: str) -> str:
    for theirs, ours in READER_KEYS.items():
        message = message.replace(theirs, ours)
    return message


class _Headless(ReadOptions):
    headless = True


class CsvToIon(_ConvertText):
    """Makes a row file of CSV. Every value stays text, and `\\N` is null."""

    header: bool = True
    """If false, each row is a list."""
    field_separator: Separator | None = None
    """By default the first rows decide among `,` `;` tab and `|`."""
    text_delimiter: Quote = '"'
    """Only the double quote."""
    title_rows: int | None = Field(None, ge=0)
    """Lines above the header. By default, a title with an empty row below it is skipped."""
    skip_rows: int = Field(0, ge=0)
    """Rows to leave out below the header."""
    skip_empty_rows: bool = True
    """It makes no difference: a row that holds nothing is always skipped."""
    on_bad_lines: Literal["ERROR", "WARN", "SKIP"] = "ERROR"
    """`WARN` and `SKIP` leave a bad row out. `WARN` logs the first 100, and both their number."""

    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        from ..formats import conversions

        options = (ReadOptions if self.header else _Headless).model_construct(
            format="csv",
            separator=self.field_separator,
            skip_rows=self.title_rows,
            null_marker="\\N",
            encoding=self.charset,
        )
        bad = 0

        def on_bad_line(error: Unreadable) -> None:
            nonlocal bad
            if self.on_bad_lines == "ERROR":
                raise error
            if (bad := bad + 1) <= MOST_WARNINGS and self.on_bad_lines == "WARN":
                notes.append(str(error))

        yield from conversions.table_to_ion(source, target, options, self.skip_rows, on_bad_line)
        if bad:
            notes.append(f"bad rows left out: {bad:,}")


class IonToCsv(_ConvertText):
    """Makes CSV of a row file, with a column for every field that some row has."""

    suffix = "csv"

    header: bool = True
    """Start with the column names. Rows that are lists need `false`."""
    field_separator: Separator = ","
    """Between fields."""
    text_delimiter: Quote = '"'
    """Only the double quote."""
    line_delimiter: Literal["\n", "\r\n", "\r"] = "\n"
    """What ends a row."""
    quote_mode: Literal["REQUIRED", "ALWAYS", "NON_NUMERIC"] | None = None
    """Which values are quoted. The default is `REQUIRED`. Null never is."""
    always_delimit_text: bool = False
    """The older way to say `quoteMode: ALWAYS`."""
    guard_formulas: bool = True
    """Put `'` before text that a spreadsheet would run. Headrace takes it off when it reads."""
    date_format: str | None = None
    """A pattern as for the `date` filter. The default is ISO 8601."""
    time_format: str | None = None
    """Likewise, for a time of day."""
    date_time_format: str | None = None
    """Likewise, for a timestamp."""
    time_zone_id: TimeZone | None = None
    """The zone in which instants are shown. The default is UTC."""

    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        from ..formats import conversions
        from ..formats.csv_encode import Style

        mode = self.quote_mode or ("ALWAYS" if self.always_delimit_text else "REQUIRED")
        style = Style(
            self.field_separator,
            self.line_delimiter,
            self.header,
            "all" if mode == "ALWAYS" else "minimal" if mode == "REQUIRED" else "nonNumeric",
            "",
            self.guard_formulas,
        )
        moments = conversions.Moments(
            self.time_zone_id, self.date_format, self.time_format, self.date_time_format
        )
        return conversions.ion_to_csv(source, target, style, moments, self.charset)


class JsonToIon(_ConvertText):
    """Makes a row file of JSON Lines, or of the items of one array."""

    new_line: bool = True
    """If false, a file that starts with `[` is one array, even where its lines are arrays."""

    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        from ..formats import conversions

        return conversions.json_to_ion(source, target, self.new_line, self.charset)


class IonToJson(_ConvertText):
    """Makes JSON of a row file. Times are in ISO 8601, and bytes in base64."""

    suffix = "json"

    new_line: bool = True
    """JSON Lines. If false, one array."""
    time_zone_id: TimeZone | None = None
    """The zone in which instants are shown. By default each keeps its offset."""

    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        from ..formats import conversions

        return conversions.ion_to_json(
            source, target, self.new_line, self.time_zone_id, self.charset
        )


class ParquetToIon(_Convert):
    """Makes a row file of Parquet."""

    def _convert(self, source: Path, target: Path, notes: list[str]) -> Steps:
        from ..formats import conversions

        return conversions.table_to_ion(source, target, ReadOptions(format="parquet"))


class ExcelToIon(_FromFile):
    """Makes a row file of each sheet of an xlsx workbook. `uris` has them by the sheet's name."""

    sheets_title: list[str] = []
    """The sheets to read. By default, all that hold anything."""
    header: bool = True
    """If false, each row is a list."""
    title_rows: int | None = Field(None, ge=0)
    """Rows above the header. By default, a title with an empty row below it is skipped."""
    skip_empty_rows: bool = True
    """It makes no difference: a row that holds nothing is always skipped."""

    async def run(self, job: Job) -> Outputs:
        from ..formats import conversions, xlsx

        source, uris, size = job.file(self.source), {}, 0
        with _failing(source):
            for sheet in self.sheets_title or await in_thread(xlsx.sheet_names, source):
                target = job.new_file(f"{self.id}.ion")
                options = (ReadOptions if self.header else _Headless).model_construct(
                    format="xlsx", sheet=sheet, skip_rows=self.title_rows
                )
                size += await _count(conversions.table_to_ion(source, target.path, options))
                uris[sheet] = target.uri
        return {"uris": uris, "size": size}
