"""The file sinks in their other formats and places. The whole command is timed."""

import duckdb
from obstore.store import S3Store

from .arena import Arena, WrongOutput
from .datasets import Dataset
from .files import RUN, _as, seconds
from .remotes import _connection, bucket
from .streams import FILTER, csv_summary, filtered_summary

PREFIX = "written"


def _bucket() -> S3Store:
    store = bucket()
    store.put("done/first", b"")  # which makes the bucket
    return store


def to_files(arena: Arena, data: Dataset, kind: str, on_s3: bool = False) -> float:
    arena.reset(data)
    out, sink = arena.folder / "out", {"type": kind, "path": f"out/t.{kind}"}
    if on_s3:
        store = _bucket()
        sink |= {"path": f"{PREFIX}/t.{kind}", "connection": _connection()}
        store.delete([each["path"] for each in store.list(PREFIX).collect()])
    arena.flow({"type": "file", "path": str(_as(data, "csv"))}, FILTER, sink)
    rate = data.count / seconds(arena, RUN)
    if on_s3:
        out.mkdir()
        for number, each in enumerate(store.list(PREFIX).collect()):
            if each["path"].endswith(kind):  # not the sidecar
                (out / f"t{number}.{kind}").write_bytes(store.get(each["path"]).bytes())
            store.delete(each["path"])
    duckdb.sql(f"COPY (FROM '{out}/t*.{kind}') TO '{out}/check.csv'")
    if (found := csv_summary(out / "check.csv")) != filtered_summary(data):
        raise WrongOutput(f"the files have {found}")
    return rate
