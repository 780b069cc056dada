"""Kafka into PostgreSQL. Each function runs one contestant once, and gives its rate."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import asyncpg

from .arena import Arena
from .checks import final_rows
from .datasets import Dataset
from .streams import SERVE, last_rows, peer
from .tables import Postgres


def bare_copy(arena: Arena, data: Dataset) -> float:
    """From a file in the binary format, which is the server's fastest."""
    target, path = Postgres(arena, data), arena.folder / "rows"
    target.create(data)

    async def load(connection: asyncpg.Connection) -> float:
        await connection.copy_to_table("t", source=data.csv, format="csv", header=True)
        await connection.copy_from_table("t", output=path, format="binary")
        await connection.execute("TRUNCATE t; CHECKPOINT")
        started = time.monotonic()
        await connection.copy_to_table("t", source=path, format="binary")
        return time.monotonic() - started

    rate = data.count / target.session(load)
    target.check("t", data.names, final_rows(data))
    return rate


@contextmanager
def _counting(url: str) -> Iterator[Callable[[str], int]]:
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url, ssl=False))
        # A plan for the table while it was empty would scan all of it each time.
        runner.run(connection.execute("SET enable_seqscan = off; SET jit = off"))
        yield lambda where: runner.run(connection.fetchval(f"SELECT count(*) FROM t WHERE {where}"))
        runner.run(connection.close())


def stream(arena: Arena, data: Dataset, who: str) -> float:
    """From the first commit to the last, since PostgreSQL counts rows only as they commit."""
    topic, target = data.topic(arena.broker), Postgres(arena, data)
    target.create(data)
    if who.startswith("pathway"):  # it has no decimals
        target.run("ALTER TABLE t ALTER price TYPE float8, ALTER total TYPE float8")
    if who.startswith("pathway") and not data.keys:  # its fastest writer needs these
        target.run("ALTER TABLE t ADD time bigint, ADD diff smallint")
    arena.flow(arena.trigger(topic), target.sink(**{"key": "order_id"} if data.keys else {}))
    login = {"POSTGRES": 1, "PORT": arena.postgres.port, "PASSWORD": arena.postgres.password}
    command = SERVE if who == "headrace" else peer(who)
    with (
        _counting(target.url) as count,
        arena.running(command, {"TOPIC": topic, "UPSERT": data.keys or "", **login}) as process,
    ):
        first = process.until(lambda: count("true"))
        started = time.monotonic()
        process.until(lambda: count(last_rows(data)) == data.partitions)
        ended = process.until(
            lambda: (now := time.monotonic()) and count("true") == (data.keys or data.count) and now
        )
    target.check("t", data.names, final_rows(data))
    return (data.count - first) / (ended - started)
