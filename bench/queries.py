"""`headrace query` on topics. The whole command is timed."""

import time
from datetime import UTC, datetime
from typing import Any

from . import environments
from .arena import HEADRACE, PEERS, Arena, WrongOutput
from .checks import check_file
from .datasets import FIRST_MILLISECOND, Dataset
from .files import seconds


def _command(arena: Arena, sql: str) -> list[Any]:
    arena.clear()
    return [HEADRACE, "query", sql, "--connection", arena.kafka.url, "--output", "out.csv"]


def export(arena: Arena, data: Dataset, who: str) -> dict[str, float]:
    topic = data.topic(arena.broker)
    command = _command(arena, f"select * from {topic}")
    if who != "headrace":
        command = [environments.python("confluent-pandas"), PEERS / "pandas_export.py"]
    started = time.monotonic()
    with arena.running(command, {"TOPIC": topic, "OUTPUT": "out.csv", "FRAMES": who}) as process:
        memory = process.peak_megabytes()
        taken = time.monotonic() - started
    check_file(arena.folder / "out.csv", data.select())
    return {"rate": data.count / taken, "seconds": taken, "memory": memory}


def answer(arena: Arena, sql: str, **tables: Dataset) -> float:
    """The SQL names its tables in braces. The right answer is DuckDB's on the same JSON."""
    topics = {name: data.topic(arena.broker) for name, data in tables.items()}
    taken = seconds(arena, _command(arena, sql.format(**topics)))
    files = {name: f"read_json('{data.json}')" for name, data in tables.items()}
    check_file(arena.folder / "out.csv", sql.format(**files))
    return taken


def latest(arena: Arena, data: Dataset, share: float) -> float:
    start = round(data.count * (1 - share))
    since = datetime.fromtimestamp((FIRST_MILLISECOND + start) / 1000, UTC)
    sql = f"select * from {data.topic(arena.broker)} where _time >= '{since}'"
    taken = seconds(arena, _command(arena, sql))
    check_file(arena.folder / "out.csv", data.select(f"n >= {start}"))
    return taken


def first(arena: Arena, data: Dataset, count: int) -> float:
    sql = f"select * from {data.topic(arena.broker)} limit {count}"
    taken = seconds(arena, _command(arena, sql))
    _, *lines = (output := arena.folder / "out.csv").read_text().splitlines()
    if len(lines) != count:
        raise WrongOutput(f"the file has {len(lines)} rows, not {count}")
    check_file(output, data.select(f"n IN ({', '.join(line.split(',')[0] for line in lines)})"))
    return taken
