"""Kafka into MySQL and CSV. Each function runs one contestant once, and gives its rate."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

import servers

from . import environments
from .arena import HEADRACE, PEERS, PYTHON, Arena, WrongOutput
from .datasets import Dataset

SCRIPTS = {
    "confluent": "confluent_loop.py",
    "bytewax": "bytewax_flow.py",
    "quix": "quix_app.py",
    "pathway": "pathway_app.py",
}
SERVE = [HEADRACE, "serve", "--port", "0"]
FILTER = {
    "type": "sql",
    "query": "select *, price * quantity as gross from rows where quantity > 1",
}


def peer(who: str) -> list[Any]:
    """`name*2` is two processes, which is how these libraries use a second core."""
    name, _, count = who.partition("*")
    if name == "aiokafka":
        return [PYTHON, PEERS / "aiokafka_loop.py"]
    command = shlex.join(map(str, [environments.python(name), PEERS / SCRIPTS[name]]))
    if name == "pathway":
        return ["/bin/sh", "-c", f"PATHWAY_THREADS={count or 1} {command}"]
    settings = f"SPARE_PORTS='{servers.free_port()} {servers.free_port()}' WORKERS={count or 1}"
    workers = (f"{settings} WORKER={n} {command} &" for n in range(int(count or 1)))
    return ["/bin/sh", "-c", f"{' '.join(workers)} wait"]


def last_rows(data: Dataset, overwritten: bool = True) -> str:
    """A condition for each partition's last record, which is there only once all before it are."""
    last = range(data.count - data.partitions, data.count)
    rows = f"order_id IN ({', '.join(str(n % (data.keys or data.count)) for n in last)})"
    if data.keys and overwritten:
        emails = (f"'customer{n}@example.com'" for n in last)
        rows += f" AND customer_email IN ({', '.join(emails)})"
    return rows


def bare_load(arena: Arena, data: Dataset) -> float:
    arena.learn(data)
    arena.reset(data)
    rate = data.good / arena.load(data)
    arena.check_table(data)
    return rate


def to_mysql(
    arena: Arena,
    data: Dataset,
    who: str = "headrace",
    *,
    local_infile: bool = True,
    before: Sequence[Any] = (),
    after: Sequence[Any] = (),
    trigger: Mapping[str, Any] = {},
    **sink: Any,
) -> float:
    topic = data.topic(arena.broker)
    arena.learn(data)
    arena.reset(data, local_infile)
    if who == "headrace":
        keyed = {"key": "order_id"} if data.keys else {}
        arena.flow(arena.trigger(topic, **trigger), *before, arena.sink(**keyed | sink), *after)
        command = SERVE
    else:
        command = _connect(arena, data, topic) if who == "connect" else peer(who)
    rows = last_rows(data, overwritten=sink.get("mode") != "ignore")
    baseline = arena.rows_changed()
    with arena.running(command, {"TOPIC": topic, "UPSERT": data.keys or ""}) as process:
        rate = process.rate(
            lambda: arena.rows_changed() - baseline,
            data.count if data.deleted else data.good,
            lambda: arena.sql(f"SELECT COUNT(*) FROM t WHERE {rows}")[0][0] == data.partitions,
        )
    arena.check_table(data)
    return rate


def _connect(arena: Arena, data: Dataset, topic: str) -> list[Any]:
    """Kafka Connect with Debezium's JDBC sink. It is given the schema, which the records lack."""
    types = {"BIGINT": "int64", "INT": "int32", "DECIMAL": "double", "VARCHAR": "string"}
    fields = [
        {"field": name, "type": types[kind.split("(")[0].split()[0]], "optional": False}
        for name, kind, _ in data.columns
    ]
    worker = {
        "bootstrap.servers": arena.broker,
        "listeners": f"http://127.0.0.1:{servers.free_port()}",
        "offset.storage.file.filename": "offsets",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schema.content": json.dumps({"type": "struct", "fields": fields}),
        "consumer.max.poll.records": 10_000,
        "consumer.max.partition.fetch.bytes": 4 << 20,
    }
    options = "rewriteBatchedStatements=true&sslMode=DISABLED&allowPublicKeyRetrieval=true"
    connector = {
        "name": arena.trigger(topic)["group"],
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "tasks.max": 2,
        "topics": topic,
        "connection.url": f"jdbc:mysql://127.0.0.1:{arena.mysql.port}/bench?{options}",
        "connection.username": "admin",
        "connection.password": arena.mysql.password,
        "collection.name.format": "t",
        "insert.mode": "insert",
        "batch.size": 10_000,
    }
    for name, settings in (("worker", worker), ("connector", connector)):
        (arena.folder / name).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    java = [
        "java",
        "-Xms2g",
        "-Xmx2g",
        "-XX:+UseParallelGC",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    ]
    main = "org.apache.kafka.connect.cli.ConnectStandalone"
    return [*java, "-cp", f"{environments.connect_jars()}/*", main, "worker", "connector"]


class _RowCounter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lines = folder, 0
        self._read: dict[Path, int] = {}

    def __call__(self) -> int:
        for path in self._folder.glob("out.csv*"):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                self._lines += file.read().count(b"\n")
                self._read[path] = file.tell()
        return self._lines - sum(map(bool, self._read.values()))


def csv_summary(path: Any, gross: str = "gross", where: str = "true") -> Any:
    money = "::double::decimal(12,2)"
    row = (
        f"order_id, customer_name, customer_email, product_id, quantity, price{money}, total{money}"
    )
    table = f"read_csv('{path}', all_varchar = true)"
    return duckdb.sql(
        f"SELECT count(*), sum(hash({row}, ({gross}){money})) FROM {table} WHERE {where}"
    ).fetchall()[0]


@cache
def filtered_summary(data: Dataset) -> Any:
    return csv_summary(data.csv, "price::decimal(12,2) * quantity::int", "quantity::int > 1")


def to_distant_mysql(arena: Arena, data: Dataset) -> float:
    port = servers.free_port()
    command = [sys.executable, "-I", PEERS.parent / "distance.py", port, arena.mysql.port, 20]
    with subprocess.Popen(list(map(str, command))) as proxy:
        try:
            time.sleep(0.3)
            return to_mysql(
                arena, data, connection=arena.url.replace(f":{arena.mysql.port}/", f":{port}/")
            )
        finally:
            proxy.kill()


def to_csv(arena: Arena, data: Dataset, who: str = "headrace") -> float:
    topic, expected = data.topic(arena.broker), filtered_summary(data)
    arena.reset(data)
    output = arena.folder / "out.csv"
    arena.flow(arena.trigger(topic), FILTER, {"type": "csv", "path": "out.csv"})
    command = SERVE if who == "headrace" else peer(who)
    with arena.running(command, {"TOPIC": topic, "OUTPUT": output}) as process:
        count = _RowCounter(arena.folder)
        rate = process.rate(count, expected[0], lambda: count() >= expected[0])
    if (found := csv_summary(f"{output}*")) != expected:
        raise WrongOutput(f"the file has {found}, not {expected}")
    return rate * data.count / expected[0]
