"""Topics into each of the databases, with `headrace run`. The whole command is timed."""

import asyncio
import csv
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import asyncpg
import duckdb

from .arena import Arena
from .checks import check_file, final_rows
from .datasets import Dataset, one_of_many
from .files import RUN, seconds

TOPICS = 30


class Target:
    """An empty database, and an empty folder."""

    kind: str
    url: str

    def __init__(self, arena: Arena, data: Dataset) -> None:
        self._arena = arena
        arena.clear()

    def sink(self, table: str = "t", **keys: Any) -> dict[str, Any]:
        return {"type": self.kind, "connection": self.url, "table": table, **keys}

    def check(self, table: str, columns: list[str], expected: str) -> None:
        path = self._arena.folder / f"{table}.csv"
        self._save(f"SELECT {', '.join(columns)} FROM {table}", path)
        check_file(path, expected)

    def run(self, sql: str) -> None:
        raise NotImplementedError

    def create(self, data: Dataset) -> None:
        self.run(data.create_table().replace("`", ""))

    def _save(self, sql: str, path: Path) -> None:
        raise NotImplementedError


class MySql(Target):
    kind = "mysql"

    def __init__(self, arena: Arena, data: Dataset) -> None:
        super().__init__(arena, data)
        self.url = arena.url
        arena.reset(data)
        self.run("DROP TABLE t")

    def run(self, sql: str) -> None:
        self._arena.sql(sql)

    def _save(self, sql: str, path: Path) -> None:
        rows = self._arena.sql(sql)
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([[f"c{n}" for n in range(len(rows[0]))], *rows])


class Postgres(Target):
    kind = "postgres"

    def __init__(self, arena: Arena, data: Dataset) -> None:
        super().__init__(arena, data)
        self.url = arena.postgres.url
        for sql in ("DROP DATABASE IF EXISTS bench (FORCE)", "CREATE DATABASE bench", "CHECKPOINT"):
            self.run(sql)
        self.url = f"{self.url.rpartition('/')[0]}/bench"
        os.sync()

    def session(self, work: Callable[[asyncpg.Connection], Awaitable[Any]]) -> Any:
        async def main() -> Any:
            connection = await asyncpg.connect(self.url, ssl=False)
            try:
                return await work(connection)
            finally:
                await connection.close()

        return asyncio.run(main())

    def run(self, sql: str) -> None:
        self.session(lambda connection: connection.execute(sql))

    def _save(self, sql: str, path: Path) -> None:
        self.session(lambda each: each.copy_from_query(sql, output=path, format="csv", header=True))


class DuckDb(Target):
    kind, url = "duckdb", "duckdb:bench.duckdb"

    def run(self, sql: str) -> None:
        with duckdb.connect(self._arena.folder / "bench.duckdb") as connection:
            connection.execute(sql)

    def _save(self, sql: str, path: Path) -> None:
        self.run(f"COPY ({sql}) TO '{path}'")


DATABASES = {"MySQL": MySql, "PostgreSQL": Postgres, "DuckDB": DuckDb}


def one(arena: Arena, kind: type[Target], data: Dataset) -> float:
    topic, target = data.topic(arena.broker), kind(arena, data)
    target.create(data)
    arena.flow(arena.trigger(topic), target.sink(**{"key": "order_id"} if data.keys else {}))
    rate = data.count / seconds(arena, RUN)
    target.check("t", data.names, final_rows(data))
    return rate


def mirror(arena: Arena, kind: type[Target], data: Dataset) -> float:
    """Each topic has a schema of its own, and Headrace creates its table."""
    every = [replace(data, columns=one_of_many(number)) for number in range(TOPICS)]
    topics, target = [each.topic(arena.broker) for each in every], kind(arena, data)
    arena.flow(arena.trigger(topics), target.sink("{{ topic }}", key="order_id"))
    rate = TOPICS * data.count / seconds(arena, RUN)
    for topic, each in zip(topics, every, strict=True):
        target.check(topic, each.names, each.select())
    return rate


def family(arena: Arena, kind: type[Target], data: Dataset) -> float:
    """Orders a second. Headrace creates both tables."""
    topic, target = data.topic(arena.broker), kind(arena, data)
    children = [{"from": "lines", "table": "items"}]
    arena.flow(arena.trigger(topic), target.sink(key="order_id", children=children))
    rate = data.count / seconds(arena, RUN)
    target.check("t", data.names[:-1], f"SELECT * EXCLUDE lines FROM ({data.select()})")
    lines = f"SELECT order_id, unnest(lines, recursive := true) FROM ({data.select()})"
    target.check("items", ["order_id", "line", "sku", "qty"], lines)
    return rate
