"""Memory in MB, start-up in seconds, and many flows in one process."""

import asyncio
import json
import os
import time
from pathlib import Path

import aiohttp

from .arena import HEADRACE, Arena, Process, WrongOutput
from .datasets import Dataset
from .files import RUN, seconds
from .hooks import HOOK, answers, serving

SQL = {"type": "sql", "query": "select *, total as total from rows where quantity > 0"}


def _main_job(
    arena: Arena, data: Dataset, topic: str, start: str = "earliest", sql: bool = True
) -> None:
    """Every trigger, SQL, and both sinks."""
    arena.reset(data)
    (arena.folder / "in").mkdir()
    triggers = [arena.trigger(topic, start=start), HOOK, {"type": "file", "path": "in/*.csv"}]
    sinks = [arena.sink(), {"type": "csv", "path": "out.csv"}]
    arena.flow(None, *([SQL] if sql else []), *sinks, triggers=triggers)


def _written(url: str, sink: str) -> int:
    lines = (answers(f"{url}/metrics") or b"").decode().splitlines()
    counts = (
        line for line in lines if line.startswith("headrace_records_written") and sink in line
    )
    return sum(int(float(line.split()[-1])) for line in counts)


def idle_memory(arena: Arena, data: Dataset, sql: bool = True) -> float:
    _main_job(arena, data, data.topic(arena.broker), "latest", sql)
    with serving(arena) as (process, _):
        time.sleep(5)
        return process.megabytes("VmRSS")


def busy_memory(arena: Arena, data: Dataset, stall: bool = False, after: bool = False) -> float:
    arena.learn(data)
    _main_job(arena, data, data.topic(arena.broker))
    with arena.connect() as blocker, serving(arena) as (process, url):
        if stall:
            process.until(lambda: _written(url, "mysql"))
            blocker.query("LOCK TABLES t WRITE")
            time.sleep(10)
            blocker.query("UNLOCK TABLES")
        process.until(lambda: _written(url, "mysql") == _written(url, "csv") == data.count, 0.5)
        time.sleep(7 if after else 0)
        memory = process.megabytes("VmRSS" if after else "VmHWM")
    arena.check_table(data)
    return memory


def start_up(arena: Arena, data: Dataset) -> float:
    _main_job(arena, data, data.topic(arena.broker), "latest")
    started = time.monotonic()
    with serving(arena):
        return time.monotonic() - started


def command(arena: Arena, data: Dataset, *words: str) -> float:
    _main_job(arena, data, data.topic(arena.broker), "latest")
    return seconds(arena, [HEADRACE, *words])


def reset_positions(arena: Arena, data: Dataset) -> float:
    arena.learn(data)
    _main_job(arena, data, topic := data.topic(arena.broker), "latest")
    seconds(arena, RUN)
    taken = seconds(arena, [HEADRACE, "positions", "reset", "bench", "--stream", topic])
    seconds(arena, RUN)
    arena.check_table(data)
    return taken


def move_positions(arena: Arena, data: Dataset) -> float:
    arena.learn(data)
    _main_job(arena, data, data.topic(arena.broker))
    seconds(arena, RUN)
    old = arena.folder / "flows/bench.json"
    old.write_text(json.dumps(json.loads(old.read_text()) | {"id": "renamed"}))
    old.rename(old.with_stem("renamed"))
    taken = seconds(arena, [HEADRACE, "positions", "move", "renamed", "--from", "bench"])
    seconds(arena, [HEADRACE, "run", "renamed"])
    if " 0 read" not in (report := (arena.folder / "log").read_text()):
        raise WrongOutput(f"the renamed flow did not go on where it was:\n{report}")
    return taken


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def many_flows(arena: Arena, data: Dataset, flows: int) -> dict[str, float]:
    """Each flow takes a webhook through SQL into a table of its own."""
    arena.reset(data)
    for n in range(flows):
        arena.sql(data.create_table(f"t{n}"))
        arena.flow(HOOK, SQL, arena.sink(table=f"t{n}"), name=f"flow{n}")
    body = data.json.read_bytes()

    async def post(url: str) -> None:
        headers = {"Authorization": "Bearer bench", "Content-Type": "application/x-ndjson"}
        async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:
            await asyncio.gather(
                *(session.post(f"/hooks/flow{n}", data=body) for n in range(flows))
            )

    started = time.monotonic()
    with serving(arena) as (process, url):
        figures = {"start": time.monotonic() - started}
        time.sleep(3)
        started = time.monotonic()
        asyncio.run(post(url))
        process.until(lambda: _written(url, "mysql") == flows * data.count, 0.25)
        figures["rate"] = flows * data.count / (time.monotonic() - started)
        figures["memory"] = process.megabytes("VmHWM")
        time.sleep(7)
        before = cpu_seconds(process)
        time.sleep(4)
        figures["idle"] = (cpu_seconds(process) - before) / 4 * 100
    if any(arena.sql(f"SELECT COUNT(*) FROM t{n}")[0][0] != data.count for n in range(flows)):
        raise WrongOutput("a table lacks rows")
    return figures
