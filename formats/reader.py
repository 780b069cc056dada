"""The one reader of files, request bodies and messages: bytes in, records out."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from pathlib import Path
from typing import IO, NamedTuple, cast

from ..engine.messages import Decoder, Extra, Messages, Position
from .csv import CsvDecoder
from .csv_header import SAMPLE_BYTES, find_header, own_header
from .csv_records import split_records
from .ion_rows import IonDecoder, split_ion
from .json import BAD_JSON, JsonDecoder, array_items, explain
from .json_values import split_values
from .lines import TOO_LONG, peek, skip_lines, split_lines
from .options import MAX_RECORD_BYTES, Format, ReadOptions, Unreadable, format_of_name
from .plain import PlainDecoder, Refusal
from .sidecar import Dialect, dialect_of

CHUNK_BYTES = 2 << 20
GZIP_MAGIC = b"\x1f\x8b"
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an xlsx workbook",
    b"\xd0\xcf\x11\xe0": "an xls workbook",
    b"PAR1\x15": "a Parquet file",
}


class Records(NamedTuple):
    decoder: Decoder
    records: list[bytes]
    lines: Sequence[int]


def read_file(file: IO[bytes], path: Path, options: ReadOptions) -> Iterator[Records]:
    """Raises `Unreadable` after yielding the records that come before the trouble."""
    return read(
        unzipped(file), options.format or format_of_name(path.name), options, dialect_of(path)
    )


def unzipped(file: IO[bytes]) -> IO[bytes]:
    zipped = file.read(2) == GZIP_MAGIC
    file.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if zipped else file


def read(
    stream: IO[bytes], kind: Format | None, options: ReadOptions, ours: Dialect | None = None
) -> Iterator[Records]:
    line = 1
    try:
        for part in _read(stream, kind, options, ours):
            yield part
            line = part.lines[-1] if part.lines else line
    except UnicodeError:
        raise Unreadable(line, f"from here or later, the text is not {options.encoding}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = f"from here or later, the gzip data is damaged or cut off ({error})"
        raise Unreadable(line, cause) from None


def _read(
    stream: IO[bytes], kind: Format | None, options: ReadOptions, ours: Dialect | None
) -> Iterator[Records]:
    if kind == "bytes":
        if len(data := stream.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
            raise Unreadable(1, TOO_LONG)
        yield Records(PlainDecoder(kind), [data], [1])
        return
    if kind == "ion":
        for part in split_ion(stream, _utf8_chunks(stream, None)):
            yield _without_blanks(Records(IonDecoder(), *part), b" \t")
        return
    start, chunks = peek(_utf8_chunks(stream, None if ours else options.encoding), SAMPLE_BYTES)
    if ours and kind in (None, "csv", "tsv"):
        yield from _read_own_csv(start, chunks, options, ours)
        return
    _require_text(start)
    start = start.lstrip()
    kind = kind or ("json" if start.startswith((b"{", b"[")) else "csv")
    if kind in ("csv", "tsv"):
        yield from _read_csv(chunks, options, "\t" if kind == "tsv" else ",")
    elif kind == "text":
        yield from (Records(PlainDecoder(kind), *part) for part in split_lines(chunks))
    elif _is_json_lines(start, kind):
        for part in split_lines(chunks):
            yield _without_blanks(Records(JsonDecoder(), *part), b" \t")
    else:
        yield from (Records(JsonDecoder(), *part) for part in split_values(chunks))


def _utf8_chunks(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """UTF-8 is not checked here, so that a bad byte spoils only its own record."""
    chunks = iter(partial(stream.read, CHUNK_BYTES), b"")
    if encoding not in (None, "utf-8"):
        chunks = map(str.encode, codecs.iterdecode(chunks, encoding))
    _, chunks = peek(chunks, len(codecs.BOM_UTF8))
    if first := next(chunks, b"").removeprefix(codecs.BOM_UTF8):
        yield first
    yield from chunks


def _require_text(start: bytes) -> None:
    for magic, name in OTHER_FORMATS.items():
        if start.startswith(magic):
            raise Unreadable(1, f"this is {name}; only CSV, JSON and text can be read")
    if b"\0" in start[:4]:
        raise Unreadable(1, "this is not UTF-8 text; if it is UTF-16, set encoding: utf-16")


def _is_json_lines(start: bytes, kind: Format) -> bool:
    """Line by line, one bad record does not spoil those after it.

    If the first is the bad one, the next two tell: inside one value, a comma would part them.
    """
    if kind == "jsonl":
        return not start.startswith((b"[\n", b"[\r"))
    if not start.startswith(b"{"):
        return False
    whole = [not explain(line) for line in start.split(b"\n", 3)[:3]]
    return whole[0] or whole[1:] == [True, True]


def _read_csv(chunks: Iterator[bytes], options: ReadOptions, default: str) -> Iterator[Records]:
    skipped = options.skip_rows or 0
    start, chunks = peek(skip_lines(chunks, skipped), SAMPLE_BYTES)
    if (header := find_header(start, options, default)) is None:
        return
    decoder = CsvDecoder(header.names, header.separator, options.null_marker or "")
    filler = f" \t\x1a{header.separator}".encode()
    body = skip_lines(chunks, header.lines)
    for part in split_records(body, header.separator, skipped + header.lines + 1):
        yield _without_blanks(Records(decoder, *part), filler)


def _read_own_csv(
    start: bytes, chunks: Iterator[bytes], options: ReadOptions, dialect: Dialect
) -> Iterator[Records]:
    """Nothing is guessed, and an empty row is a row of NULLs."""
    if start:
        header = own_header(start, options, dialect)
        decoder = CsvDecoder(header.names, header.separator, dialect.null_marker, dialect.guarded)
        body = skip_lines(chunks, header.lines)
        for part in split_records(body, header.separator, header.lines + 1):
            yield Records(decoder, *part)


def _without_blanks(found: Records, filler: bytes) -> Records:
    filled = [record.lstrip(filler) for record in found.records]
    if all(filled):
        return found
    return Records(
        found.decoder, [*compress(found.records, filled)], [*compress(found.lines, filled)]
    )


def read_document(data: bytes, kind: Format, options: ReadOptions) -> tuple[Decoder, list[bytes]]:
    """All the records of one message or request. Raises `Unreadable`."""
    if kind in ("text", "bytes"):
        return PlainDecoder(kind), [data]
    if kind == "json" and data.startswith(b"["):
        try:
            return JsonDecoder(), array_items(data)
        except BAD_JSON:
            pass  # the reader below finds the line
    parts = list(read(io.BytesIO(data), kind, options))
    decoder = parts[0].decoder if parts else JsonDecoder()
    return decoder, [record for part in parts for record in part.records]


def unpack(
    documents: Messages, split: Callable[[int, bytes], tuple[Decoder, list[bytes]]], kind: str
) -> Iterator[Messages]:
    """From messages that are whole documents, to runs of records with the same decoder."""
    found: list[tuple[Decoder, int, Sequence[bytes | None]]] = []
    for index, data in enumerate(documents.records):
        try:
            decoder, records = (None, [None]) if data is None else split(index, data)
        except Unreadable as error:
            decoder, records = Refusal(kind, str(error)), [data]
        if records:
            found.append(
                (decoder or (found[-1][0] if found else documents.decoder), index, records)
            )
    runs = [(decoder, list(run)) for decoder, run in groupby(found, lambda each: each[0])]
    edges = [documents.start, *(Position(documents.offsets[run[0][1]]) for _, run in runs[1:])]
    for (decoder, run), start, end in zip(
        runs or [(documents.decoder, [])], edges, [*edges[1:], documents.end], strict=True
    ):
        sources = [index for _, index, records in run for _ in records]
        flat = [record for _, _, records in run for record in records]
        yield replace(
            documents,
            start=start,
            end=end,
            decoder=decoder,
            records=flat,
            offsets=[documents.offsets[index] for index in sources],
            nbytes=sum(map(len, filter(None, flat))),
            keys=documents.keys and [documents.keys[index] for index in sources],
            extras={
                name: Extra(extra.type, [extra.values[index] for index in sources])
                for name, extra in documents.extras.items()
            },
        )
