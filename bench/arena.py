"""The servers, a contestant's process, and the checks on what it wrote."""

import json
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pymysql

import servers

from . import GIVE_UP_SECONDS, ROOT, WORK
from .datasets import Dataset
from .environments import NO_TELEMETRY, python

POLL_SECONDS = 0.025
PYTHON = python("headrace")
HEADRACE = PYTHON.with_name("headrace")
PEERS = ROOT / "bench/peers"


class WrongOutput(Exception):
    pass


class Arena:
    def __init__(self) -> None:
        named = servers.servers()
        self.mysql, self.kafka = named["MYSQL_URL"], named["KAFKA_URL"]
        self.postgres = named["POSTGRES_URL"]
        if not (self.mysql.pid and self.kafka.pid and self.postgres.pid):
            sys.exit("Start the servers first: make servers")
        self.broker = self.kafka.url.removeprefix("kafka://")
        self.url = f"{self.mysql.url.rpartition('/')[0]}/bench"
        self.folder = WORK / "contestant"
        self._connection = self.connect("headrace")
        self._checksums: dict[str, Any] = {}
        self.seconds_run = 0.0
        """By all contestants so far."""

    def connect(self, database: str = "bench") -> pymysql.Connection:
        return pymysql.connect(
            host="127.0.0.1",
            port=self.mysql.port,
            user="admin",
            password=self.mysql.password,
            database=database,
            autocommit=True,
            local_infile=True,
            ssl_disabled=True,
            read_timeout=GIVE_UP_SECONDS,
            write_timeout=GIVE_UP_SECONDS,
        )

    def sql(self, *statements: str) -> Any:
        if not self._connection.open:  # a statement timed out
            self._connection = self.connect("headrace")
        with self._connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def reset(self, data: Dataset, local_infile: bool = True) -> None:
        """An empty folder, and an empty table on a server with nothing left to flush."""
        self.clear()
        self.sql("DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", "USE bench")
        self.sql(data.create_table(), f"SET GLOBAL local_infile = {int(local_infile)}")
        self.sql("FLUSH BINARY LOGS")
        self.sql(f"PURGE BINARY LOGS TO '{self.sql('SHOW BINARY LOGS')[-1][0]}'")
        os.sync()

    def load(self, data: Dataset) -> float:
        """The seconds that one bare LOAD DATA takes."""
        path, started = data.csv, time.monotonic()
        self.sql(
            f"LOAD DATA LOCAL INFILE '{path}' {'REPLACE' if data.keys else ''} INTO TABLE t "
            "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' IGNORE 1 LINES"
        )
        return time.monotonic() - started

    def learn(self, data: Dataset) -> None:
        """The right table is the one that the server itself loads from the same rows."""
        if data.name not in self._checksums:
            saved = WORK / "data" / f"{data.name}.checksum"
            if not saved.exists():
                self.reset(data)
                self.load(data)
                saved.write_text(self._checksum(data))
            self._checksums[data.name] = saved.read_text()

    def _checksum(self, data: Dataset) -> str:
        row = ", ".join(f"IFNULL(`{name}`, '')" for name in data.names)
        return str(self.sql(f"SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', {row}))) FROM t"))

    def check_table(self, data: Dataset) -> None:
        if (found := self._checksum(data)) != self._checksums[data.name]:
            raise WrongOutput(f"the table has {found}, not {self._checksums[data.name]}")

    def rows_changed(self) -> int:
        counters = "information_schema.innodb_metrics WHERE name IN ('dml_inserts', 'dml_updates')"
        return int(self.sql(f"SELECT SUM(count) FROM {counters}")[0][0])

    def flow(self, trigger: Any, *pipeline: Any, name: str = "bench", **keys: Any) -> None:
        (self.folder / "flows").mkdir(exist_ok=True)
        flow = {"id": name, "triggers": [trigger] if trigger else [], "pipeline": pipeline, **keys}
        (self.folder / "flows" / f"{name}.json").write_text(json.dumps(flow))

    def trigger(self, topic: str, **keys: Any) -> dict[str, Any]:
        group = secrets.token_hex(8)
        return {
            "type": "kafka",
            "connection": self.kafka.url,
            "topic": topic,
            "group": group,
            **keys,
        }

    def sink(self, **keys: Any) -> dict[str, Any]:
        return {"type": "mysql", "connection": self.url, "table": "t", **keys}

    @contextmanager
    def running(self, command: Sequence[Any], env: Mapping[str, Any] = {}) -> Iterator["Process"]:
        told = {
            "BROKER": self.broker,
            "GROUP": secrets.token_hex(8),
            "PORT": self.mysql.port,
            "PASSWORD": self.mysql.password,
            **NO_TELEMETRY,
            **env,
        }
        with (self.folder / "log").open("wb") as log:
            process = Process(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | {name: str(value) for name, value in told.items()},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.log = self.folder / "log"
        started = time.monotonic()
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self.seconds_run += time.monotonic() - started


class Process(subprocess.Popen[bytes]):
    log: Path

    def until(self, condition: Callable[[], Any], pause: float = POLL_SECONDS) -> Any:
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while True:
            ended = self.poll() is not None
            if value := condition():
                return value
            if ended or time.monotonic() > deadline:
                raise WrongOutput(f"it ended too early, or never:\n{self.log.read_text()[-3000:]}")
            time.sleep(pause)

    def succeeds(self) -> None:
        # Unlike `wait` with a time-out, this does not poll, which would add to the time taken.
        with open(os.pidfd_open(self.pid), "rb") as end:
            if not select.select([end], [], [], GIVE_UP_SECONDS)[0]:
                raise WrongOutput(f"it never ended:\n{self.log.read_text()[-3000:]}")
        if self.wait() not in (0, 3):
            raise WrongOutput(self.log.read_text()[-3000:])

    def peak_megabytes(self) -> float:
        """Waits for its end. The kernel's own account would count the process that started it."""
        peak, deadline = 0.0, time.monotonic() + GIVE_UP_SECONDS
        with open(os.pidfd_open(self.pid), "rb") as end:
            while not select.select([end], [], [], 0.01)[0] and time.monotonic() < deadline:
                with suppress(StopIteration):  # it is just ending
                    peak = self.megabytes("VmHWM")
        self.succeeds()
        return peak

    def rate(self, progress: Callable[[], int], total: int, finished: Callable[[], Any]) -> float:
        """Records a second from the first that are written, so that nobody's start-up counts."""
        first = self.until(lambda: (done := progress()) > 200 and done)
        started = time.monotonic()
        # InnoDB's counters lose a few increments when two sessions write at once.
        self.until(lambda: progress() >= 0.99 * total)
        self.until(finished, 0.005)
        return (total - first) / (time.monotonic() - started)

    def megabytes(self, which: str) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(which)) * 1024 / 1e6
