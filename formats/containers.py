"""Getting at what is inside an input. Its first bytes say how it is packed, whatever its name."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import IO, NamedTuple
from zipfile import ZipInfo

from .compression import Allowance, Archive, Broken, expanded
from .options import MAGIC_BYTES, Format, ReadOptions, Unreadable, format_of_name, packing_of

MAX_LAYERS = 3
SPOOL_BYTES = 8 << 20
NAMES = {"xlsx": "an xlsx workbook", "parquet": "a Parquet file", "zip": "a zip archive"}
OTHER_DOCUMENTS = {
    "xl/workbook.bin": "an xlsb workbook; save it as xlsx",
    "META-INF/manifest.xml": "an OpenDocument file; save it as xlsx",
    "[Content_Types].xml": "an Office document, but no workbook",
}
"""They are zip archives too, and are known by a member."""


class Content(NamedTuple):
    """It can be read only until the next is asked for."""

    stream: IO[bytes]
    kind: Format | None
    member: str = ""


def contents(
    outer: Content, options: ReadOptions, allowance: Allowance, layer: int = 0
) -> Iterator[Content]:
    """Each thing that holds records."""
    try:
        yield from _contents(outer, options, allowance, layer)
    except Broken as error:
        raise Unreadable(1, str(error), outer.member) from None


def _contents(
    outer: Content, options: ReadOptions, allowance: Allowance, layer: int
) -> Iterator[Content]:
    stream, kind, member = outer
    packing = packing_of(stream.read(MAGIC_BYTES))
    stream.seek(0)
    if packing and layer > MAX_LAYERS:
        raise Broken(f"it is packed in more than {MAX_LAYERS} layers")
    if packing in ("gzip", "zstd"):
        inner = outer._replace(stream=expanded(stream, packing, allowance))
        yield from contents(inner, options, allowance, layer + 1)
    elif kind == "bytes" or not packing:
        if kind in NAMES:
            raise Broken(f"this is not {NAMES[kind]}; if its name is wrong, set format")
        yield outer
    elif packing == "ole":
        raise Broken("this is an xls workbook, or one with a password; save it as xlsx, without")
    else:
        with _seekable(stream) as file:
            if packing == "parquet":
                yield Content(file, "parquet", member)
            else:
                yield from _unzipped(Content(file, kind, member), options, allowance, layer)


@contextmanager
def _seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Zip and Parquet are read from their end."""
    if stream.seekable():
        yield stream
        return
    with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _unzipped(
    outer: Content, options: ReadOptions, allowance: Allowance, layer: int
) -> Iterator[Content]:
    archive = Archive(outer.stream, allowance)
    if "xl/workbook.xml" in archive.names:
        archive.count_as_read()
        yield outer._replace(kind="xlsx")
        return
    for sign, name in OTHER_DOCUMENTS.items():
        if sign in archive.names:
            raise Broken(f"this is {name}")
    given = None if options.format == "zip" else options.format
    for entry in _chosen(archive.members(), options.members):
        member = f"{outer.member}/{entry.filename}" if outer.member else entry.filename
        try:
            stream = archive.open(entry)
        except Broken as error:
            raise Unreadable(1, str(error), member) from None
        inner = Content(stream, given or format_of_name(entry.filename), member)
        yield from contents(inner, options, allowance, layer + 1)


def _chosen(entries: list[ZipInfo], pattern: str | None) -> list[ZipInfo]:
    """A README beside the data is neither loaded nor passed over without the flow's word."""
    if pattern:
        entries = [each for each in entries if fnmatchcase(each.filename.lower(), pattern.lower())]
    if not entries:
        raise Broken(f"the zip archive has no file{f' that matches {pattern}' if pattern else ''}")
    unknown = [each.filename for each in entries if not format_of_name(each.filename)]
    if not pattern and 0 < len(unknown) < len(entries):
        raise Broken(
            f"the zip archive has {unknown[0]!r} beside its data; set members to the files to "
            "read, such as '*.csv'"
        )
    return entries
