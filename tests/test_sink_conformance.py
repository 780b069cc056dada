"""Our sinks, in the suite that every sink must pass. A new one joins by adding a subject."""

import json
from itertools import count
from pathlib import Path

import pytest

import crashing
from conftest import running
from crashing import survives
from harness import Database, Project
from headrace.testing.sinks import OUTPUT, SinkConformance, Subject
from receiver import Receiver
from written_files import records_in

BY_DAY = {"partitionBy": {"column": "day"}}
FILES = {
    "csv-append": ("t.csv", {}),
    "csv-gzip": ("t.csv.gz", {}),
    "csv-segments": ("t.csv", {"rotate": {"rows": 2}}),
    "csv-partitions": ("t.csv", BY_DAY),
    "json-append": ("t.json", {}),
    "parquet-partitions": ("t.parquet", BY_DAY),
}
REMOTE_FILES = {"sftp": ("t.csv", crashing.SFTP[:2]), "s3": ("t.parquet", crashing.S3)}


class MySqlTable(Subject):
    effects = crashing.MYSQL

    def __init__(self, database, **keys):
        self.database, self.stage = database, database.sink(**keys)

    def rows(self, root):
        if not self.database.count():
            return []
        columns = [row[0] for row in self.database.run("SHOW COLUMNS FROM t")]
        return [
            dict(zip(columns, row, strict=True)) for row in self.database.run("SELECT * FROM t")
        ]

    def clear(self):
        self.database.run("DROP TABLE IF EXISTS t, _headrace_positions")


class TestMySql(SinkConformance):
    @pytest.fixture(params=["mysql-append", "mysql-upsert", "mariadb-append", "mariadb-upsert"])
    def subject(self, request):
        server, mode = request.param.split("-")
        with Database(running(f"{server.upper()}_URL")) as database:
            yield MySqlTable(database, **{"key": "n"} if mode == "upsert" else {})


class Files(Subject):
    def __init__(self, name, effects, **keys):
        self.name, self.effects = name, effects
        self.stage = {"type": name.split(".")[1], "path": f"out/{name}"} | keys

    def contents(self, root):
        return map(Path.read_bytes, (root / "out").rglob(f"t*{self.name[1:]}"))

    def rows(self, root):
        found = [row for content in self.contents(root) for row in records_in(self.name, content)]
        return [{name: value for name, value in row.items() if value != ""} for row in found]

    def leftovers(self, root):
        return root.rglob("*.part")


class RemoteFiles(Files):
    def __init__(self, remote, name, effects):
        super().__init__(name, effects, path=name, connection=remote.connection, rotate={"rows": 3})
        self.remote = remote

    def contents(self, root):
        names = [name for name in self.remote.names() if name != f".{self.name}.headrace"]
        assert all(name.endswith(self.name[1:]) for name in names)
        return map(self.remote.get, names)

    def clear(self):
        self.remote.__exit__()
        self.remote.__enter__()


class TestFiles(SinkConformance):
    @pytest.fixture(params=[*FILES, *REMOTE_FILES])
    def subject(self, request):
        if request.param in REMOTE_FILES:
            return RemoteFiles(request.getfixturevalue(request.param), *REMOTE_FILES[request.param])
        name, keys = FILES[request.param]
        return Files(name, crashing.FILE, **keys)


class Topic(Subject):
    effects = crashing.KAFKA

    def __init__(self, kafka):
        self.kafka = kafka

    def rows(self, root):
        return [json.loads(each.value) for each in self.kafka.committed(self.stage["topic"], 2)]

    def clear(self):
        self.stage = self.kafka.sink(self.kafka.topic(2), key="n")


class TestKafka(SinkConformance):
    @pytest.fixture
    def subject(self, kafka):
        return Topic(kafka)


class Endpoint(Subject):
    """It takes each request once, by its key."""

    effects = crashing.HTTP

    def __init__(self, receiver):
        self.receiver, self.stage = receiver, receiver.sink(batch={"rows": 2})

    def rows(self, root):
        return self.receiver.rows

    def clear(self):
        self.receiver.accepted.clear()


class TestHttp(SinkConformance):
    @pytest.fixture
    def subject(self):
        with Receiver() as receiver:
            yield Endpoint(receiver)


class Output(Subject):
    stage = {"type": "log"}
    effects = ["headrace.sinks.log.writer:_print"]
    exactly_once = False

    def __init__(self, capfd):
        self.capfd = capfd

    def rows(self, root):
        earlier = (root / OUTPUT).read_text() if (root / OUTPUT).exists() else ""
        return map(json.loads, (earlier + self.capfd.readouterr().out).splitlines())


class TestLog(SinkConformance):
    @pytest.fixture
    def subject(self, capfd):
        return Output(capfd)


def test_a_crash_at_any_step_of_a_replacement_shows_the_old_file_or_the_new(tmp_path):
    old, new = [{"n": "1"}], [{"n": "2", "more": "x"}, {"n": "3", "more": "y"}]
    for step in count(1):
        project = Project(tmp_path / str(step))
        trigger = {"type": "file", "path": "in/*.csv", "ready": "renamed"}
        project.flow({"type": "csv", "path": "out.csv", "mode": "replace"}, triggers=[trigger])
        project.write("in/a.csv", "n\n1\n")
        project.run()
        project.write("in/a.csv", "n,more\n2,x\n3,y\n")
        finished = survives(project, step, Project.run)
        assert project.csv("out.csv") in (old, new)
        project.run()
        assert project.csv("out.csv") == new
        if finished:
            break
    assert step > 8
