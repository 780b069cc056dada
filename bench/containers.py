"""Workbooks, Parquet, zip and zstd, and the memory that a file of 2 GB takes."""

import gzip
import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from .arena import Arena, WrongOutput
from .datasets import Dataset
from .files import RUN, to_mysql

LARGE_BYTES = 2 * 10**9


def _table(data: Dataset) -> pa.Table:
    money = dict.fromkeys(("price", "total"), pa.decimal128(12, 2))
    return pyarrow.csv.read_csv(
        data.csv, convert_options=pyarrow.csv.ConvertOptions(column_types=money)
    )


def _write(data: Dataset, form: str, path: Path) -> None:
    if form == "parquet":
        pyarrow.parquet.write_table(_table(data), path)
    elif form == "csv.zst":
        path.write_bytes(pa.compress(data.csv.read_bytes(), "zstd"))
    elif form == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(data.csv, "orders.csv")
    else:
        with xlsxwriter.Workbook(path) as book:  # with shared strings, as Excel saves it
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, data.names)
            for number, row in enumerate(_table(data).to_pylist(), 1):
                sheet.write_row(number, 0, list(row.values()))


def packed_to_mysql(arena: Arena, data: Dataset, form: str, who: str = "headrace") -> float:
    if not (path := data.csv.with_suffix(f".{form}")).exists():
        _write(data, form, new := path.with_suffix(".new"))
        new.rename(path)
    return to_mysql(arena, data, who, form)


def write_large(data: Dataset, form: str, path: Path) -> int:
    """The same rows again and again, to 2 GB as CSV. Gives their number."""
    header, _, body = data.csv.read_bytes().partition(b"\n")
    times = LARGE_BYTES // len(body) + 1
    if form == "parquet":  # in one row group
        table = pa.concat_tables([_table(data)] * times)
        pyarrow.parquet.write_table(table, path, len(table), compression="none")
        return len(table)
    pack = {
        "csv": bytes,
        "csv.gz": lambda text: gzip.compress(text, 1),
        "csv.zst": lambda text: pa.compress(text, "zstd"),
    }[form]
    with path.open("wb") as file:
        file.writelines([pack(header + b"\n"), *[pack(body)] * times])
    return data.count * times


def large_file_memory(arena: Arena, data: Dataset, form: str) -> float:
    arena.clear()
    source, target = arena.folder / f"large.{form}", arena.folder / "out.csv"
    peak = 0.0
    try:
        count = write_large(data, form, source)
        trigger = {"type": "file", "path": source.name, "ready": "renamed"}
        arena.flow(trigger, {"type": "csv", "path": target.name})
        with arena.running(RUN) as process:

            def has_ended() -> bool:
                nonlocal peak
                with suppress(OSError, StopIteration):  # it has just ended
                    peak = process.megabytes("VmHWM")
                return process.poll() is not None

            process.until(has_ended, 0.1)
        with target.open("rb") as file:
            lines = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 20), b""))
        if lines != count + 1:
            raise WrongOutput(f"the file has {lines:,} lines for {count:,} rows")
    finally:
        source.unlink(missing_ok=True)
        target.unlink(missing_ok=True)
    return peak
