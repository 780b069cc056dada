"""Run the main job in a temporary project, and show what arrives.

Kafka and MySQL join in if the servers of `make servers` are up.
"""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pymysql
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

import servers

T = TypeVar("T")

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/orders"
PATIENCE_SECONDS = 90
POSTED = '{"order_id": 4, "item": "Kettle", "price": 39.90, "quantity": 1}'
PRODUCED = '{"order_id": 5, "item": "Spoon", "price": 1.25, "quantity": 6}'


def show(title: str, text: str) -> None:
    print(f"\n{title}", *(f"    {line}" for line in text.splitlines()), sep="\n", flush=True)


class Service:
    def __init__(self, project: Path, key: str) -> None:
        self._log = project / "serve.log"
        with self._log.open("wb") as log:
            command = [sys.executable, "-m", "headrace", "serve", "--port", "0"]
            environment = os.environ | {"ORDERS_KEY": key}
            self._process = subprocess.Popen(command, cwd=project, env=environment, stderr=log)

    def wait_for(self, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The demo failed. The service's log:\n{self._log.read_text()}")
            time.sleep(0.1)
        return value

    def request(self, path: str, body: str | None = None, **headers: str) -> tuple[int, str]:
        port = self.wait_for(lambda: re.search(r"listening on \S+:(\d+)", self._log.read_text()))[1]
        with closing(HTTPConnection("127.0.0.1", int(port), timeout=PATIENCE_SECONDS)) as http:
            http.request("POST" if body else "GET", path, body, headers)
            answer = http.getresponse()
            return answer.status, answer.read().decode()

    def counts(self, kind: str = r"\w+") -> list[str]:
        return re.findall(rf"(?m)^headrace_records_{kind}_total.*", self.request("/metrics")[1])

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


@contextmanager
def own_database(server: servers.Server, name: str) -> Iterator[Any]:
    """A cursor in a new database, which is dropped afterwards."""
    login = {"user": "admin", "password": server.password, "autocommit": True}
    with pymysql.connect(host="127.0.0.1", port=server.port, **login) as connection:
        connection.query(f"CREATE DATABASE {name}")
        try:
            connection.select_db(name)
            yield connection.cursor()
        finally:
            connection.query(f"DROP DATABASE {name}")


@contextmanager
def own_topic(server: servers.Server, name: str) -> Iterator[None]:
    """A new topic with one order in it, which is deleted afterwards."""
    address = f"127.0.0.1:{server.port}"

    async def administer(action: Callable[[AIOKafkaAdminClient], Awaitable[object]]) -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=address)
        await admin.start()
        try:
            await action(admin)
        finally:
            await admin.close()

    async def produce() -> None:
        async with AIOKafkaProducer(bootstrap_servers=address, enable_idempotence=True) as producer:
            await producer.send_and_wait(name, PRODUCED.encode())

    asyncio.run(administer(lambda admin: admin.create_topics([NewTopic(name, 1, 1)])))
    try:
        asyncio.run(produce())
        yield
    finally:
        asyncio.run(administer(lambda admin: admin.delete_topics([name])))


def write_project(project: Path, name: str, connections: dict[str, str]) -> None:
    flow = (EXAMPLE / "flows/orders.yaml").read_text()
    flow = flow.replace("topic: orders", f"topic: {name}, group: {name}")
    if not connections:
        flow = re.sub(r".*connection:.*\n", "", flow)
    for folder in ("flows", "incoming"):
        (project / folder).mkdir()
    (project / "flows/orders.yaml").write_text(flow)
    (project / "headrace.yaml").write_text(json.dumps({"connections": connections}))
    show("Starting `headrace serve` with this flow:", flow)


def demo(with_servers: bool) -> None:
    name, key = f"demo_{secrets.token_hex(4)}", secrets.token_hex(16)
    with ExitStack() as stack:
        project = Path(stack.enter_context(TemporaryDirectory(prefix="headrace-demo-")))
        connections = {}
        if with_servers:
            mysql, kafka = (servers.servers()[each] for each in ("MYSQL_URL", "KAFKA_URL"))
            cursor = stack.enter_context(own_database(mysql, name))
            stack.enter_context(own_topic(kafka, name))
            connections = {"shop": f"{mysql.url.rpartition('/')[0]}/{name}", "events": kafka.url}
        write_project(project, name, connections)
        service = stack.enter_context(closing(Service(project, key)))

        if with_servers:
            show("Produced to Kafka:", PRODUCED)
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        status, _ = service.request("/hooks/orders", POSTED, **headers)
        show(f"Posted to /hooks/orders, which answered {status}:", POSTED)
        dropped = Path(shutil.copy(EXAMPLE / "incoming/sample.csv", project / "incoming"))
        show("Dropped incoming/sample.csv:", dropped.read_text())

        read_by_sink = ["5.0", "5.0"] if with_servers else ["4.0"]
        service.wait_for(lambda: [n.split()[-1] for n in service.counts("read")] == read_by_sink)
        show("out/orders.csv:", (project / "out/orders.csv").read_text())
        if with_servers:
            cursor.execute("SELECT order_id, item, price, quantity, total FROM orders ORDER BY 1")
            show("The MySQL table orders:", "\n".join(" | ".join(map(str, row)) for row in cursor))
        show("From /metrics:", "\n".join(service.counts()))
    if not with_servers:
        print("\nTo see Kafka and MySQL too, run: make servers demo")


if __name__ == "__main__":
    demo(with_servers=all(servers.servers()[each].pid for each in ("MYSQL_URL", "KAFKA_URL")))
