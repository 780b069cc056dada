"""Queries from flows and from Python: the `kafkaQuery` source, `connection` and `query`."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

import headrace
from harness import unique
from headrace import Failure, Halt, Invalid
from headrace.service.cli import execute
from headrace.service.project import Project

ROOT = Path(__file__).parent.parent
ACCOUNTS = [
    '{"id": 1, "name": "Ada \\"A\\" Ltd", "balance": 10.50}',
    '{"id": 2, "name": "=HYPERLINK()", "balance": null}',
    '{"id": 3, "name": "Bo", "balance": 7, "country": "DE"}',
]
IN_A_TASK = """
import headrace

@headrace.task
async def work():
    for name in {names}:
        print(name, headrace.query("{sql}", dict(least=1), connection=name)["id"][0])

@headrace.flow
def flow():
    work()
"""


def source(kafka, query, **keys):
    return {"type": "kafkaQuery", "connection": kafka.url, "query": query, **keys}


def test_the_examples_in_the_docs_run(project, kafka, mysql, monkeypatch, capfd):
    account = {"id": 2, "name": "Bo", "balance": 1, "country": "DE", "address": {"city": "Ulm"}}
    kafka.send(topic := kafka.topic(), [account | {"tags": ["a"]}] * 2, keys=["a", "a"])
    mysql.run("create table customers select 2 as id, 'retail' as segment")
    named = {"events": kafka.url, "shop": mysql.url}
    project.write("headrace.yaml", json.dumps({"connections": named}))
    project.write("rates.csv", "country,rate\nDE,1.5\n")
    monkeypatch.chdir(project.root)
    page = (ROOT / "docs/query.md").read_text().replace("Account", topic)
    page = page.replace("kafka://127.0.0.1:9092", kafka.url)

    def blocks(language):
        return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page))

    for line in blocks("sh").splitlines():
        assert execute(shlex.split(line)[1:]) == 0, capfd.readouterr().err
    for sql in blocks("sql").split(";")[:-1]:
        assert headrace.query(sql, connection="events").num_rows, sql
    exec(blocks("python"), results := {})
    assert results["table"].num_rows == results["count"] == len(project.csv("account.csv")) == 2


def test_the_nightly_example_gives_one_file_in_yaml_and_in_python(project, kafka):
    kafka.send(topic := kafka.topic(), ACCOUNTS)
    for name in ("flows/nightly.yaml", "nightly.py", "headrace.yaml"):
        text = (ROOT / "examples/nightly" / name).read_text().replace("Account", topic)
        project.write(name, text.replace("kafka://127.0.0.1:9092", kafka.url))
    written = project.root / "out/account.csv"
    expected = '"1","Ada ""A"" Ltd","10.50",\n"2","\'=HYPERLINK()",,\n"3","Bo","7","DE"\n'
    schedules = set()
    for flow in ("flows/nightly.yaml", "nightly.py", "flows/nightly.yaml"):
        written.unlink(missing_ok=True)
        run = project.execute(flow)
        assert (run.state, run.log[-1]) == ("SUCCESS", "3 rows")
        assert written.read_text() == expected
        (trigger,) = Project(project.root).find(flow).flow.triggers
        schedules.add((str(trigger.cron), trigger.timezone))
    assert len(schedules) == 1


def test_an_events_values_stay_values_and_a_wrong_one_is_a_dead_letter(project, kafka):
    kafka.send(topic := kafka.topic(), ACCOUNTS)
    query = (
        f"select id, '{{{{ trigger.note }}}}' as note from {topic} "
        "where id in {{ trigger.ids }} and name != {{ trigger.note }} order by id"
    )
    project.flow(source(kafka, query), {"type": "csv", "path": "out.csv"})
    hostile = "x' or true; --"
    project.push(
        {"ids": [1, 3], "note": hostile}, {"ids": ["one"], "note": ""}, {"ids": [2], "note": "n"}
    )
    assert [tuple(row.values()) for row in project.csv("out.csv")] == [
        ("1", hostile),
        ("3", hostile),
        ("2", "n"),
    ]
    assert ["one" in letter.reason for letter in project.letters()] == [True]


def test_a_source_fails_on_a_bad_record_unless_it_skips_and_says_so(project, kafka):
    kafka.send(topic := kafka.topic(), [{"n": 1}, b"{"])
    sink = {"type": "csv", "path": "out.csv", "mode": "replace", "allowEmpty": True}

    def run(query, **keys):
        project.tasks({"type": "pipeline", "stages": [source(kafka, query, **keys), sink]})
        return project.execute()

    assert topic in run(f"from {topic}").run.error and project.csv("out.csv") == []
    skipping = run(f"from {topic}", skipUndecodable=True)
    assert project.csv("out.csv") == [{"n": "1"}]
    assert any("skipped 1 record" in line for line in skipping.log)
    assert run(f"from {topic} where n > 1", skipUndecodable=True).outputs["t1"]["rows"] == 0
    assert project.csv("out.csv") == []


def test_a_wrong_query_stops_its_flow(project, kafka, tmp_path):
    sink = {"type": "csv", "path": "out.csv"}
    for query, message in [
        ("selct 1", "selct"),
        ("from {{ trigger.topic }}", "not in a name"),
        ("select $day", r"nothing gives \$day"),
    ]:
        project.flow(source(kafka, query), sink)
        with pytest.raises(Invalid, match=message):
            project.run()
    (outside := tmp_path / "outside.csv").write_text("a\n1\n")
    for query in (f"from {unique('missing')}", f"from '{outside}'"):
        project.flow(source(kafka, query), sink)
        with pytest.raises(Halt, match=r"missing_|outside"):
            project.push({})


def test_a_script_and_a_task_get_exact_values_from_each_kind_of_connection(
    project, kafka, postgres, mysql, monkeypatch
):
    row = {"id": 2**53 + 1, "price": Decimal("1.10"), "day": date(2025, 1, 31)}
    record = f'{{"id": {row["id"]}, "price": 1.10, "day": "2025-01-31"}}'
    kafka.send(topic := kafka.topic(), [record, {"id": 1}])
    duckdb.connect(project.root / "a.duckdb").close()
    named = {
        "pg": postgres.url,
        "my": mysql.url,
        "duck": "duckdb:a.duckdb",
    }
    named["events"] = {"properties": {"bootstrap.servers": kafka.address}}
    project.write("headrace.yaml", json.dumps({"connections": named}))
    monkeypatch.chdir(project.root)
    sql = f"select id, price, cast(day as date) as day from {topic} where id > :least"
    for name in named:
        connection = headrace.connection(name)
        if name != "events":
            connection.execute(f"create table {topic} (id bigint, price decimal(9,2), day date)")
            insert = f"insert into {topic} values (:id, :price, :day)"
            assert connection.execute(insert, [row, dict.fromkeys(row) | {"id": 1}]) == 2
        assert headrace.query(sql, {"least": 1}, connection=name).to_pylist() == [row]
        assert connection.query_pandas(sql, {"least": 1}).to_dict("records") == [row]
        assert connection.query_dicts(sql, {"least": 2**60}) == []
        assert connection.export(sql, f"{name}.csv", {"least": 1}, header=False) == 1
        assert Path(f"{name}.csv").read_text() == f"{row['id']},1.10,2025-01-31\n"
    project.write("flows/flow.py", IN_A_TASK.format(sql=sql, names=[*named]))
    assert project.execute().log == [f"{name} {row['id']}" for name in named]
    events = headrace.connection("events")
    values = {"at": datetime(2025, 1, 1, tzinfo=UTC), "raw": b"\0\xff", "json": '{"a": 1.10}'}
    assert events.query_dicts("select :at as at, $raw as raw, :json::json as json", values) == [
        values | {"json": {"a": Decimal("1.10")}}
    ]
    with pytest.raises(Invalid, match="execute"):
        events.execute("select 1")


def test_a_script_is_told_of_bad_records(kafka, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kafka.send(topic := kafka.topic(), [{"n": 1}, b"{"])
    with pytest.raises(Failure, match=topic):
        headrace.connection(kafka.url).export(f"from {topic}", "a.csv")
    assert list(tmp_path.iterdir()) == []
    table = headrace.query(f"from {topic}", connection=kafka.url, skip_undecodable=True)
    assert table.to_pylist() == [{"n": 1}] and "skipped 1 record" in caplog.text


def test_batches_stream_and_may_be_left_unfinished(kafka, tmp_path, monkeypatch):
    kafka.send(topic := kafka.topic(), [{"n": 1}])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    sql = f"from range(100000000000), {topic}"
    for batch in headrace.connection(kafka.url).query_batches(sql):
        assert batch.num_rows
        break
    assert list(tmp_path.iterdir()) == []
    script = (
        f"import headrace; next(left := headrace.connection('{kafka.url}').query_batches('{sql}'))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr, list(tmp_path.iterdir())) == (0, b"", [])
