"""What every sink must do. A new sink joins by adding a subject."""

import asyncio
import json
import random
import shutil
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from conftest import running
from crashing import OUTPUT, survives
from receiver import Receiver

from harness import Database, Project, encoded
from headrace.config.errors import Outage
from headrace.engine.batch import Origin
from headrace.engine.contracts import Advance, Owner
from headrace.engine.messages import Messages, Position
from headrace.engine.rows import NO_ROWS
from headrace.formats.json import JsonDecoder
from headrace.service.once import context_for
from headrace.service.project import Project as LoadedProject
from written_files import records_in

STREAM = "log:test@1"


class TableSubject:
    def __init__(self, database, **keys):
        self.database = database
        self.stage = database.sink(id="sink", **keys)

    def rows(self, project):
        if not self.database.count():
            return []
        columns = [row[0] for row in self.database.run("SHOW COLUMNS FROM t")]
        found = self.database.run("SELECT * FROM t ORDER BY n")
        return [
            {
                name: str(value)
                for name, value in zip(columns, row, strict=True)
                if value is not None
            }
            for row in found
        ]

    def clear(self):
        self.database.run("DROP TABLE IF EXISTS t, _headrace_positions")


class FileSubject:
    def __init__(self, name, remote=None, **keys):
        self.remote, self.name = remote, name
        place = {"path": name, "connection": remote.connection} if remote else {}
        self.stage = (
            {"id": "sink", "type": name.split(".")[1], "path": f"out/{name}"} | place | keys
        )

    def rows(self, project):
        if self.remote:
            names = [name for name in self.remote.names() if name != f".{self.name}.headrace"]
            assert all(name.endswith(self.name[1:]) for name in names)
            contents = map(self.remote.get, names)
        else:
            contents = map(Path.read_bytes, (project.root / "out").rglob(f"t*{self.name[1:]}"))
        found = [row for content in contents for row in records_in(self.name, content)]
        stored = as_stored({k: v for k, v in row.items() if v not in ("", None)} for row in found)
        return sorted(stored, key=lambda row: int(row["n"]))

    def clear(self):
        if self.remote:
            self.remote.__exit__()
            self.remote.__enter__()


class TopicSubject:
    def __init__(self, request):
        self.kafka, self.stage = request.getfixturevalue("kafka"), {"id": "sink"}
        self.clear()

    def rows(self, project):
        found = [json.loads(each.value) for each in self.kafka.committed(self.stage["topic"], 2)]
        return as_stored(sorted(found, key=lambda row: row["n"]))

    def clear(self):
        self.stage |= self.kafka.sink(self.kafka.topic(2), key="n")


class HttpSubject:
    """It has each request once, by its key. But what is sent cannot be taken back."""

    def __init__(self, request):
        self.receiver = Receiver()
        request.addfinalizer(self.receiver.__exit__)
        self.stage = self.receiver.sink(id="sink", batch={"rows": 2})

    def rows(self, project):
        return as_stored(self.receiver.rows)

    def clear(self):
        self.receiver.accepted.clear()


class LogSubject:
    """It is at least once, so a line that is printed again counts once."""

    def __init__(self, request):
        self.output, self.stage = request.getfixturevalue("capfd"), {"id": "sink", "type": "log"}
        self.clear()

    def rows(self, project):
        self.lines |= dict.fromkeys(self.output.readouterr().out.splitlines())
        if (elsewhere := project.root / OUTPUT).exists():
            self.lines = dict.fromkeys(elsewhere.read_text().splitlines()) | self.lines
        return as_stored(map(json.loads, self.lines))

    def clear(self):
        self.lines = {}


OTHERS = {"kafka": TopicSubject, "http": HttpSubject, "log": LogSubject}
TABLES = {"append": {}, "upsert": {"key": "n"}}
FILES = {
    "csv-append": partial(FileSubject, "t.csv"),
    "csv-gzip": partial(FileSubject, "t.csv.gz"),
    "csv-segments": partial(FileSubject, "t.csv", rotate={"rows": 2}),
    "csv-partitions": partial(FileSubject, "t.csv", partitionBy={"column": "day"}),
    "json-append": partial(FileSubject, "t.json"),
    "parquet-partitions": partial(FileSubject, "t.parquet", partitionBy={"column": "day"}),
    "sftp-csv": partial(FileSubject, "t.csv", rotate={"rows": 3}),
    "s3-parquet": partial(FileSubject, "t.parquet", rotate={"rows": 3}),
}


@pytest.fixture(
    params=[f"{s}-{m}" for s in ("mysql", "mariadb") for m in TABLES] + [*FILES, *OTHERS]
)
def subject(request):
    if request.param in OTHERS:
        yield OTHERS[request.param](request)
        return
    if request.param in FILES:
        place = request.param.partition("-")[0]
        remote = request.getfixturevalue(place) if place in ("sftp", "s3") else None
        yield FILES[request.param](remote)
        return
    server, mode = request.param.split("-")
    with Database(running(f"{server.upper()}_URL")) as database:
        yield TableSubject(database, **TABLES[mode])


def record(n, **more):
    return {"n": n, "day": f"2025-06-0{1 + n % 2}", **more}


def as_stored(records):
    return [{name: str(value) for name, value in each.items()} for each in records]


def rows_of(*records):
    return JsonDecoder().decode([encoded(each) for each in records])[0]


@asynccontextmanager
async def opened(project):
    loaded = LoadedProject(project.root)
    plan = loaded.find("flow")
    async with context_for(loaded, plan) as context, plan.sinks["sink"].open(context) as writer:
        await writer.positions()
        span = STREAM, Position(0), Position(9), JsonDecoder(), [b"{}"] * 9, range(9)
        writer.expect(Origin([Messages(*span, 0, "")]))
        yield writer


def with_writer(project, subject, steps):
    """Run `steps(writer)`, and return the positions that a new writer then finds."""

    async def main():
        async with opened(project) as writer:
            await steps(writer)
        async with opened(project) as writer:
            await writer.idle(ending=True)
            return await writer.positions()

    project.flow(subject.stage)
    return asyncio.run(main())


async def claim(writer, offset=0, reset=False):
    return (await writer.claim({STREAM: Position(offset)}, reset))[STREAM]


def at(offset, mark=""):
    return {Owner("flow", "sink"): {STREAM: Position(offset, mark)}}


def test_rows_and_position_commit_together(project, subject):
    async def steps(writer):
        _, epoch = await claim(writer)
        await writer.write(rows_of(record(1)), NO_ROWS)
        await writer.write(rows_of(record(2), record(3)), NO_ROWS)
        await writer.commit([Advance(STREAM, epoch, 0, Position(3, "it's \\ a mark 🦊"))])

    assert with_writer(project, subject, steps) == at(3, "it's \\ a mark 🦊")
    assert subject.rows(project) == as_stored(map(record, (1, 2, 3)))


@pytest.mark.parametrize("aborts", [True, False], ids=["abort", "close"])
def test_what_is_not_committed_leaves_no_trace(project, subject, aborts):
    async def steps(writer):
        _, epoch = await claim(writer)
        await writer.write(rows_of(record(1)), NO_ROWS)
        await writer.commit([Advance(STREAM, epoch, 0, Position(1))])
        await writer.write(rows_of(*map(record, range(2, 7))), NO_ROWS)
        if aborts:
            await writer.abort()
            await writer.commit([Advance(STREAM, epoch, 1, Position(1))])

    assert with_writer(project, subject, steps) == at(1)
    kept = range(1, 7) if isinstance(subject, HttpSubject) else [1]
    assert subject.rows(project) == as_stored(map(record, kept))


def test_a_position_moves_without_rows(project, subject):
    async def steps(writer):
        await writer.commit([Advance(STREAM, (await claim(writer)).epoch, 0, Position(9))])

    assert with_writer(project, subject, steps) == at(9)
    assert subject.rows(project) == []


@pytest.mark.parametrize("stale", ["epoch", "start"])
def test_a_stale_commit_is_refused_with_its_rows(project, subject, stale):
    async def steps(writer):
        first, second = await claim(writer), await claim(writer)
        assert second.epoch > first.epoch
        await writer.write(rows_of(record(1), record(2), record(3)), NO_ROWS)
        epoch, start = (first.epoch, 0) if stale == "epoch" else (second.epoch, 1)
        with pytest.raises(Outage, match="taken over"):
            await writer.commit([Advance(STREAM, epoch, start, Position(3))])

    assert with_writer(project, subject, steps) == at(0)
    assert len(subject.rows(project)) == (3 if isinstance(subject, HttpSubject) else 0)


def test_a_claim_keeps_the_position_unless_it_resets(project, subject):
    async def steps(writer):
        assert (await claim(writer, 5)).position == Position(5)
        assert (await claim(writer, 7)).position == Position(5)
        assert (await claim(writer, 2, reset=True)).position == Position(2)

    assert with_writer(project, subject, steps) == at(2)


def test_a_forgotten_stream_leaves_its_rows_and_the_other_streams(project, subject):
    async def steps(writer):
        await claim(writer, 5)
        epoch = (await writer.claim({"run:1": Position(0)}, False))["run:1"].epoch
        await writer.write(rows_of(record(1)), NO_ROWS)
        await writer.commit([Advance("run:1", epoch, 0, Position(1))])
        await writer.forget(["run:1", "never claimed"])

    assert with_writer(project, subject, steps) == at(5)
    assert subject.rows(project) == as_stored([record(1)])


def test_streams_that_differ_in_case_or_spaces_are_apart(project, subject):
    starts = {name: Position(n) for n, name in enumerate(["file:a", "file:A", "file:á", "file:a "])}
    found = with_writer(project, subject, lambda writer: writer.claim(starts, False))
    assert found == {Owner("flow", "sink"): starts}


def test_awkward_text_is_stored_as_it_is(project, subject):
    notes = [
        'a "b", c',
        "two\nlines\r\n",
        "tab\there",
        "back\\slash\\",
        "\\N",
        "NULL",
        "🦊 谢谢",
        " ",
    ]
    records = [record(n, note=notes[n % len(notes)]) for n in range(200)]
    project.flow(subject.stage)
    project.push(*records)
    assert subject.rows(project) == as_stored(records)


def test_every_record_is_written_filtered_or_dead(project, subject):
    project.flow({"type": "sql", "query": "from rows where n % 3 > 0"}, subject.stage)
    tally = project.push(*map(record, range(9)), '{"n":', cuts=[4]).totals["sink"]
    assert (tally.read, tally.written, tally.filtered, tally.dead) == (10, 6, 3, 1)
    assert len(subject.rows(project)) == 6


@pytest.mark.parametrize("seed", range(3))
def test_rows_do_not_depend_on_where_batches_end(tmp_path, subject, seed):
    chance = random.Random(seed)
    values = [1, -7, 2**64 - 1, 2.5, "007", "text", True, "2025-01-05"]
    records = [
        record(n, **{name: chance.choice(values) for name in "abc" if chance.random() < 0.5})
        for n in range(12)
    ]
    results = []
    for cuts in ([], range(12), chance.sample(range(12), 3)):
        subject.clear()
        project = Project(tmp_path / str(len(results)))
        project.flow(subject.stage)
        project.push(*records, cuts=cuts)
        assert project.letters() == []
        results.append(subject.rows(project))
    assert len(results[0]) == 12
    assert results[0] == results[1] == results[2]


# The second batch has a bad record, and a field that changes the table or the header.
CRASH_RECORDS = [record(0), record(1), record(2), b"\xff", record(4, extra="x"), record(5)]


def push_crash_records(project):
    project.push(*CRASH_RECORDS, cuts=[3])


def test_a_crash_at_any_step_loses_and_doubles_nothing(tmp_path, subject):
    expected = as_stored(each for each in CRASH_RECORDS if isinstance(each, dict))
    for step in count(1):
        subject.clear()
        project = Project(tmp_path / "project")
        project.flow(subject.stage)
        finished = survives(project, step, push_crash_records)
        push_crash_records(project)
        assert subject.rows(project) == expected, f"after a crash at step {step}"
        assert [letter.raw for letter in project.letters()] == [b"\xff"]
        assert not list(project.root.rglob("*.part"))
        shutil.rmtree(project.root)
        if finished:
            break
    assert step > (6 if isinstance(subject, HttpSubject | LogSubject) else 12)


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
