"""One file that is being written, and what the sidecar knows of it."""

import codecs
import gzip
import math
import os
import secrets
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...config.errors import Halt, Outage
from ...formats.csv_encode import Encoder
from ...formats.csv_header import SAMPLE_BYTES, find_header
from ...formats.csv_records import split_records
from ...formats.options import ReadOptions, Unreadable
from . import CsvSink

TAIL_BYTES = 4096
CHUNK_BYTES = 1 << 20
GZIP_LEVEL = 3
TOKEN_BYTES = 6
DAMAGED = (Unreadable, EOFError, zlib.error, gzip.BadGzipFile)


@dataclass
class Part:
    name: str
    """In the target's folder: a hidden name, or the target's own when it is appended to."""
    columns: list[str]
    length: int = 0
    tail: int = 0
    """A checksum of its last bytes, which shows whether it is still the file that we left."""
    rows: int = 0
    size: int = 0
    """Before gzip."""
    opened: float = field(default_factory=time.time)
    ours: bool = True


class Folder:
    """File operations on the parts of one target."""

    def __init__(self, sink: CsvSink, encoder: Encoder) -> None:
        self.target, self.path = sink.path, sink.path.parent
        self._encoder, self._has_header = encoder, sink.header
        self._zipped = sink.path.suffix == ".gz"

    def hidden_files(self) -> list[Path]:
        return [
            path
            for path in self.path.iterdir()
            if path.suffix == ".part" and path.stem[: -2 * TOKEN_BYTES] == f".{self.target.name}."
        ]

    def create(self, columns: list[str]) -> Part:
        part = Part(f".{self.target.name}.{secrets.token_hex(TOKEN_BYTES)}.part", columns)
        (self.path / part.name).touch()
        self.append(part, self._encoder.header(columns))
        return part

    def append(self, part: Part, data: bytes | memoryview) -> None:
        # Gzip members may follow one another, so each append is whole by itself.
        stored = gzip.compress(data, GZIP_LEVEL, mtime=0) if self._zipped else data
        with (self.path / part.name).open("r+b") as file:
            if file.seek(0, os.SEEK_END) != part.length:
                raise Outage(f"something else is writing to {self.path / part.name}")
            file.write(stored)
        part.length += len(stored)
        part.size += len(data)

    def sync(self, part: Part) -> None:
        with (self.path / part.name).open("rb") as file:
            os.fdatasync(file.fileno())
        part.tail = zlib.crc32(self._tail(part))

    def excess(self, part: Part) -> int | None:
        """How many bytes follow the committed ones. None if those are not as we left them."""
        try:
            excess = (self.path / part.name).stat().st_size - part.length
        except FileNotFoundError:
            return None
        return excess if excess >= 0 and zlib.crc32(self._tail(part)) == part.tail else None

    def _tail(self, part: Part) -> bytes:
        with (self.path / part.name).open("rb") as file:
            file.seek(max(0, part.length - TAIL_BYTES))
            return file.read(min(TAIL_BYTES, part.length))

    def _chunks(self, name: str) -> Iterator[bytes]:
        with (gzip.open if self._zipped else open)(self.path / name, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def size_with(self, part: Part | None, columns: list[str]) -> int:
        """The size of a part once it has these columns."""
        if part is None:
            return len(self._encoder.header(columns))
        if not (added := columns[len(part.columns) :]):
            return part.size
        header = len(self._encoder.header(columns)) - len(self._encoder.header(part.columns))
        return part.size + header + part.rows * len(added) * len(self._encoder.null_cell)

    def widened(self, part: Part, columns: list[str]) -> Part:
        """A copy with more columns, which are NULL in the rows so far."""
        wider, encoder = self.create(columns), self._encoder
        wider.rows, wider.opened, wider.ours = part.rows, part.opened, part.ours
        ending = encoder.null_cell * (len(columns) - len(part.columns)) + encoder.line_end
        step, skip = max(1, CHUNK_BYTES // len(ending)), int(self._has_header)
        try:
            for records, _ in split_records(
                self._chunks(part.name), encoder.separator, 1, math.inf
            ):
                for start in range(skip, len(records), step):
                    self.append(wider, ending.join([*records[start : start + step], b""]))
                skip = 0
        except DAMAGED as error:
            raise Halt(f"cannot add a column to {self.target}: {error}") from None
        return wider

    def adopt(self, known: list[str], ours: bool) -> Part | None:
        """The target as someone else made or left it. None if it holds nothing."""
        try:
            start = next(self._chunks(self.target.name), b"") if self.target.exists() else b""
            if not start:
                return None
            part = Part(self.target.name, known, self.target.stat().st_size, ours=ours)
            if not known or not start.startswith(self._encoder.header(known)):
                part.columns, part.ours = self._columns_in(start), False
        except DAMAGED as error:
            raise Halt(f"cannot append to {self.target}: {error}") from None
        if not self._zipped and not self._tail(part).endswith((b"\r", b"\n")):
            self.append(part, self._encoder.line_end)
        self.sync(part)
        return part

    def _columns_in(self, start: bytes) -> list[str]:
        if not self._has_header:
            raise Halt(f"{self.target} has rows and no header; list its columns, or move it away")
        sample = start.removeprefix(codecs.BOM_UTF8)[:SAMPLE_BYTES]
        first_line = ReadOptions.model_validate({"skipRows": 0})
        header = find_header(sample, first_line, self._encoder.separator)
        if header is None or header.separator[0] != self._encoder.separator:
            raise Halt(f"{self.target} has no header with the sink's separator; set separator")
        if "" in header.names:
            raise Halt(f"{self.target} has a column without a name; name it, or move the file away")
        return list(header.names)
