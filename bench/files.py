"""Jobs that start, do their work and end. The whole command is timed."""

import gzip
import time
from collections.abc import Sequence
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from . import environments
from .arena import HEADRACE, PEERS, Arena, WrongOutput
from .datasets import Dataset
from .streams import FILTER, csv_summary, filtered_summary

RUN = [HEADRACE, "run", "bench"]


def seconds(arena: Arena, command: Sequence[Any], **env: Any) -> float:
    started = time.monotonic()
    with arena.running(command, env) as process:
        process.succeeds()
        return time.monotonic() - started


def _settled(path: Path) -> Path:
    time.sleep(max(0, path.stat().st_ctime + 2 - time.time()))
    return path


def _as(data: Dataset, form: str) -> Path:
    if form in ("csv", "jsonl"):
        return _settled(data.csv if form == "csv" else data.json)
    if not (path := data.csv.with_suffix(f".{form}")).exists():
        if form == "csv.gz":
            path.write_bytes(gzip.compress(data.csv.read_bytes(), 3))
        elif form == "json":
            path.write_bytes(b"[" + b",\n".join(data.json.read_bytes().splitlines()) + b"]")
        else:
            lines = data.csv.read_text().splitlines()
            path.write_text("".join('"' + line.replace(",", '","') + '"\r\n' for line in lines))
    return _settled(path)


def _checked(arena: Arena, data: Dataset, command: Sequence[Any], **env: Any) -> float:
    rate = data.count / seconds(arena, command, **env)
    arena.check_table(data)
    return rate


def to_mysql(arena: Arena, data: Dataset, who: str = "headrace", form: str = "csv") -> float:
    path = _as(data, form)
    arena.learn(data)
    arena.reset(data)
    arena.flow({"type": "file", "path": str(path)}, arena.sink())
    command: list[Any] = (
        RUN if who == "headrace" else [environments.python(who), PEERS / f"{who}_load.py"]
    )
    # Else a wheel that loads first brings in the system's libstdc++, too old for mysqlclient.
    libraries = command[0].parent.parent / "lib"
    return _checked(arena, data, command, INPUT=path, LD_LIBRARY_PATH=libraries)


def to_new_table(arena: Arena, data: Dataset) -> float:
    arena.learn(data)
    arena.reset(data)
    arena.sql("DROP TABLE t")
    arena.flow({"type": "file", "path": str(_as(data, "csv"))}, arena.sink())
    return _checked(arena, data, RUN)


def replacing(arena: Arena, data: Dataset, full: bool) -> float:
    """A full table holds the last snapshot: of every 100 rows, one differs, one is new, one
    gone."""
    arena.learn(data)
    arena.reset(data)
    if full:
        arena.load(data)
        arena.sql(
            "UPDATE t SET quantity = quantity + 1 WHERE order_id % 100 = 1",
            f"UPDATE t SET order_id = order_id + {data.count} WHERE order_id % 100 = 2",
        )
    arena.flow({"type": "file", "path": str(_as(data, "csv"))}, arena.sink(mode="replace"))
    return _checked(arena, data, RUN)


def small_files(arena: Arena, data: Dataset, files: int) -> float:
    """Files a second."""
    arena.learn(data)
    arena.reset(data)
    header, *lines = data.csv.read_bytes().splitlines(keepends=True)
    (arena.folder / "in").mkdir()
    size = len(lines) // files
    for n in range(files):
        path = arena.folder / "in" / f"{n}.csv"
        path.write_bytes(b"".join([header, *lines[n * size : (n + 1) * size]]))
    _settled(path)
    arena.flow({"type": "file", "path": "in/*.csv"}, arena.sink())
    return _checked(arena, data, RUN) / size


def to_csv(
    arena: Arena, data: Dataset, stage: Any = FILTER, path: str = "t.csv", **sink: Any
) -> float:
    arena.reset(data)
    trigger = {"type": "file", "path": str(_as(data, "csv"))}
    arena.flow(trigger, stage, {"type": "csv", "path": f"out/{path}", **sink})
    (arena.folder / "products.csv").write_text(
        "product_id,least\n" + "".join(f"{n},2\n" for n in range(5000))
    )
    rate = data.count / seconds(arena, RUN)
    if (found := csv_summary(f"{arena.folder}/out/**/t*")) != filtered_summary(data):
        raise WrongOutput(f"the files have {found}")
    return rate


def from_mysql(arena: Arena, data: Dataset, **source: Any) -> float:
    arena.learn(data)
    arena.reset(data)
    arena.load(data)
    arena.sql("RENAME TABLE t TO source", data.create_table())
    query = {"type": "mysql", "connection": arena.url, "query": "SELECT * FROM source", **source}
    arena.flow(None, query, arena.sink())
    return _checked(arena, data, RUN)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def from_http(arena: Arena, data: Dataset) -> float:
    arena.learn(data)
    arena.reset(data)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_Quiet, directory=data.csv.parent)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{data.csv.name}"
        arena.flow(None, {"type": "http", "url": url}, arena.sink())
        try:
            return _checked(arena, data, RUN)
        finally:
            server.shutdown()


def dead_letter_commands(arena: Arena, data: Dataset) -> dict[str, float]:
    """After a load in which every row was too long for its column."""

    def refuse_all() -> None:
        arena.reset(data)
        arena.sql("ALTER TABLE t MODIFY customer_email VARCHAR(5)")
        trigger = {"type": "file", "path": str(_as(data, "csv"))}
        arena.flow(trigger, arena.sink(), deadLetters={"maxRatio": 1})
        seconds(arena, RUN)
        arena.sql("ALTER TABLE t MODIFY customer_email VARCHAR(50)")

    def letters(*words: str) -> tuple[float, str]:
        taken = seconds(arena, [HEADRACE, "dead-letters", *words])
        return taken, (arena.folder / "log").read_text()

    arena.learn(data)
    refuse_all()
    listing, listed = letters("list", "bench")
    if len(listed.splitlines()) != data.count:
        raise WrongOutput("not every letter was listed")
    showing, shown = letters("show", listed.splitlines()[-1].split()[0])
    if "@example.com" not in shown:
        raise WrongOutput(f"the letter's record was not shown:\n{shown}")
    dropping, _ = letters("drop", "bench")
    if "customer_email" in letters("list", "bench")[1]:
        raise WrongOutput("not every letter was dropped")
    refuse_all()
    return {
        "list": data.count / listing,
        "show": showing,
        "drop": data.count / dropping,
        "replay": _checked(arena, data, [HEADRACE, "dead-letters", "replay", "bench"]),
    }
