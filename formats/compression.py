"""gzip, zstd and zip, and the limit on how far they may expand."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

import pyarrow as pa

from .options import Packing, Unreadable

MAX_RATIO = 500
FREE_BYTES = 64 << 20
"""Anything may expand to this size."""
READ_AHEAD = 256 << 10
"""More than a decompressor takes in before it gives anything out."""
TOO_EXPANDED = f"it expands to more than {FREE_BYTES >> 20} MiB and {MAX_RATIO} times its size"
MAX_MEMBERS = 100_000
JUNK = re.compile(r"(?:^|/)(?:\.(?!\.?/)|~\$|__MACOSX/|(?:Thumbs\.db|desktop\.ini)$)", re.I)
ENCRYPTED = 0x1
_DAMAGE = (EOFError, OSError, ValueError, zlib.error, zipfile.BadZipFile)


class Broken(Exception):
    """No more bytes can be had. The reader knows which line it had reached."""


@contextmanager
def blaming(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Tells a library's complaint about the data from a failure to read the disk."""
    complaints: tuple[type[Exception], ...] = (*_DAMAGE, *errors)
    try:
        yield
    except complaints as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).strip().partition("\n")[0] or "it ends too soon"
        raise Broken(f"the {what} is damaged or cut off ({cause})") from None


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


class Allowance:
    """How many more bytes may come out of one input, through all its layers together."""

    def __init__(self, size: int, in_memory: bool = False) -> None:
        self._left = max(FREE_BYTES, size if in_memory else size * MAX_RATIO)
        self._refusal = TOO_EXPANDED
        if in_memory:
            self._refusal = f"a message or request may expand to {self._left >> 20} MiB at most"

    def require(self, size: int) -> None:
        if size > self._left:
            raise Broken(self._refusal)

    def spend(self, size: int) -> None:
        self.require(size)
        self._left -= size


class _Expanded(io.RawIOBase):
    """What comes out of a decompressor. It can seek to its start, and nowhere else."""

    def __init__(self, start: Callable[[], IO[bytes]], name: str, allowance: Allowance) -> None:
        self._start, self._name, self._allowance = start, f"{name} data", allowance
        self._furthest = 0
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (offset, whence) != (0, io.SEEK_SET):
            raise io.UnsupportedOperation("seek")
        with blaming(self._name):
            self._stream, self._position = self._start(), 0
        return 0

    def read(self, size: int = -1) -> bytes:
        with blaming(self._name):
            data = self._stream.read(size)
        self._position += len(data)
        self._allowance.spend(max(0, self._position - self._furthest))
        self._furthest = max(self._furthest, self._position)
        return data


class _Lent(io.RawIOBase):
    """Arrow closes the files that it is given."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)


def decompressor(file: IO[bytes], packing: Packing) -> IO[bytes]:
    file.seek(0)
    if packing == "gzip":
        return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    return cast(IO[bytes], pa.CompressedInputStream(pa.PythonFile(_Lent(file), "r"), "zstd"))


def expanded(file: IO[bytes], packing: Packing, allowance: Allowance) -> IO[bytes]:
    """The content of gzip or zstd."""
    if file.seekable():
        _refuse_bomb(file, packing)
    return cast(IO[bytes], _Expanded(lambda: decompressor(file, packing), packing, allowance))


def _refuse_bomb(file: IO[bytes], packing: Packing) -> None:
    """Before any record is loaded. An ordinary file shows itself within a megabyte or so."""
    stream, size = decompressor(file, packing), 0
    with suppress(*_DAMAGE):  # which is reported when reading gets there
        while size >= (file.tell() - READ_AHEAD) * MAX_RATIO and (data := stream.read(1 << 20)):
            if (size := size + len(data)) > max(FREE_BYTES, file.tell() * MAX_RATIO):
                raise Broken(TOO_EXPANDED)


class Archive:
    def __init__(self, file: IO[bytes], allowance: Allowance) -> None:
        with blaming("zip archive or xlsx workbook", NotImplementedError):
            self._zip = zipfile.ZipFile(file)
        self._allowance = allowance
        entries = self._zip.infolist()
        if len(entries) > MAX_MEMBERS:
            raise Broken(f"the zip archive has more than {MAX_MEMBERS:,} members")
        allowance.require(sum(each.file_size for each in entries))
        self.names = set(self._zip.namelist())

    def members(self) -> list[zipfile.ZipInfo]:
        """Those that hold data, by name, so that the order does not depend on the packer."""
        found = [
            each
            for each in self._zip.infolist()
            if not each.filename.endswith("/") and not JUNK.search(each.filename)
        ]
        for each in found:
            if each.flag_bits & ENCRYPTED:
                raise Unreadable(1, "it is encrypted; send it without a password", each.filename)
        return sorted(found, key=lambda each: each.filename)

    def open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        """Its checksum is at its end, so it is read through before any record is believed."""
        # zipfile sets no bound on what one read of bzip2 or LZMA expands to.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = cast(Any, zipfile).compressor_names.get(member.compress_type, "a rare method")
            raise Broken(f"it is compressed with {method}; only deflate can be read")
        if member.header_offset < 0:
            raise Broken("the zip data is damaged or cut off (its start is missing)")
        with blaming("zip data", NotImplementedError), self._zip.open(member) as stream:
            while stream.read(1 << 20):
                pass
        return cast(IO[bytes], _Expanded(lambda: self._zip.open(member), "zip", self._allowance))

    def count_as_read(self) -> None:
        self._allowance.spend(sum(each.file_size for each in self._zip.infolist()))
