"""`headrace query`: its arguments, its formats, and how it ends."""

import gzip
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from harness import eventually
from headrace.service.cli import execute

AWKWARD = [
    '{"id": 18446744073709551615, "price": 1.10, "code": "007", "note": "=1+1", "tags": ["a"]}',
    '{"id": 2, "price": 123456789012345678.91, "code": "", "note": "a,\\"b\\"\\nc", "tags": []}',
    '{"id": 3, "price": null, "code": "8", "note": "東京", "tags": null}',
]
ENDLESS = "select range as n from range(100000000000)"


@pytest.fixture
def query(project, capfd):
    def run(*words):
        status = execute(["query", "-C", str(project.root), *map(str, words)])
        return status, *capfd.readouterr()

    return run


def start(project, *words, **streams):
    (scratch := project.root / "scratch").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "headrace", "query", *words]
    return subprocess.Popen(
        command, cwd=project.root, env=os.environ | {"TMPDIR": str(scratch)}, **streams
    )


def files(project):
    return sorted(path.name for path in project.root.rglob("*") if path.is_file())


def test_each_format_holds_what_its_sink_would_write(project, kafka, query):
    kafka.send(topic := kafka.topic(), AWKWARD)
    sinks = [{"type": "csv", "path": "sink.csv"}, {"type": "json", "path": "sink.jsonl"}]
    project.flow(*sinks, triggers=[kafka.trigger(topic)])
    project.run()
    asked = f"select * from {topic}", "--connection", kafka.url

    status, printed, closing = query(*asked, "--format", "csv")
    assert (status, printed) == (0, (project.root / "sink.csv").read_text())
    assert closing.startswith("3 rows in") and "put ' before 1 value" in closing
    for name in ("a.jsonl.gz", "new/a.parquet"):
        assert query(*asked, "--output", name, "--quiet") == (0, "", "")
    packed = (project.root / "a.jsonl.gz").read_bytes()
    assert gzip.decompress(packed) == (project.root / "sink.jsonl").read_bytes()
    exact = [json.loads(record, parse_float=Decimal) for record in AWKWARD]
    assert pq.read_table(project.root / "new/a.parquet").to_pylist() == exact
    assert query(f"select id, note, price from {topic} where id < 9", *asked[1:])[1] == (
        "id  note                      price\n"
        "--  --------  ---------------------\n"
        ' 2  a,"b"\\nc  123456789012345678.91\n'
        " 3  東京                       NULL\n"
    )


def test_csv_takes_the_options_of_its_sink_and_an_empty_answer_has_columns(project, query):
    sql = "select '=1' as a, null as b, 2 as c"
    options = "--no-header", "--quote", "all", "--null-marker", "NA", "--line-end", "crlf"
    query(sql, "-o", "a.tsv", *options, "--no-guard-formulas")
    assert (project.root / "a.tsv").read_bytes() == b'"=1"\tNA\t"2"\r\n'
    nothing = "select 1 as a, 'x' as b where false"
    printed = [query(nothing, "--format", each)[1] for each in ("csv", "jsonl", "table")]
    assert printed == ["a,b\n", "", "a  b\n-  -\n"]
    query(nothing, "-o", "a.parquet")
    assert pq.read_table(project.root / "a.parquet").column_names == ["a", "b"]


def test_a_large_answer_is_written_in_parts(project, query):
    sql = "select range as n, repeat('x', 100) as text from range(400000)"
    query(sql, "-o", "a.parquet")
    file = pq.ParquetFile(project.root / "a.parquet")
    assert file.num_row_groups > 1
    assert file.read(["n"])["n"].to_pylist() == list(range(400000))
    query(sql, "-o", "a.csv.gz")
    lines = gzip.decompress((project.root / "a.csv.gz").read_bytes()).splitlines()
    assert (len(lines), lines.count(b"n,text")) == (400001, 1)


def test_parameters_stay_values_on_every_kind_of_connection(
    project, kafka, mysql, postgres, query, monkeypatch
):
    hostile = "x'); drop table t; -- \\ :n"
    kafka.send(topic := kafka.topic(), [{"n": n} for n in range(5)])
    for database in (mysql, postgres):
        database.run(f"create table {topic} (n int); insert into {topic} values (1), (2), (3)")
    sql = f"select n, :text as text from {topic} where n in :wanted order by n limit :most"
    values = "-p", f"text={hostile}", "-p", "wanted:=[2, 3]", "-p", "most:=1", "--format", "jsonl"
    project.write("q.sql", "\ufeff" + sql + ";\n")
    for url in (kafka.url, mysql.url, postgres.url):
        status, printed, said = query("--file", "q.sql", "-c", url, *values)
        assert status == 0, said
        assert json.loads(printed) == {"n": 2, "text": hostile}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(sql.encode())))
    assert json.loads(query("-c", kafka.url, *values)[1])["n"] == 2
    assert "no value was given for :most" in query("-f", "q.sql", "-c", kafka.url)[2]
    assert query(f"delete from {topic}", "-c", mysql.url)[0] != 0
    assert query(f"select 1; delete from {topic}", "-c", postgres.url)[0] == 2
    assert mysql.count(topic) == postgres.count(topic) == 3


def test_the_only_fitting_connection_need_not_be_named(project, mysql, kafka, query):
    connections = {"shop": mysql.url, "bus": "mqtt://127.0.0.1:1"}
    project.write("headrace.yaml", json.dumps({"connections": connections}))
    assert query("select database() as d", "--format", "csv")[1] == f"d\n{mysql.name}\n"
    project.write("headrace.yaml", json.dumps({"connections": connections | {"events": kafka.url}}))
    for words, message in [
        ((), "say which connection the query is for: events, shop"),
        (("-c", "evnts"), "did you mean 'events'?"),
        (("-c", "bus"), "expected a connection to Kafka, MySQL, PostgreSQL or DuckDB"),
        (("-c", "shop", "--envelope", "connect"), "envelope is for Kafka's topics"),
        (("-c", "events", "--read", "encodng=latin-1"), "did you mean 'encoding'?"),
        (("-c", "events", "-o", "a.xlsx"), "does not say what to write"),
        (("-c", "events", "--no-header"), "header is for CSV, and the format is table"),
        (("-c", "events", "-o", "flows", "--format", "csv"), "which is not a file"),
        (("-c", "events", "-p", "a:=["), "after a:= expected JSON"),
        (("-c", "events", "--memory", "lots"), "--memory: expected an amount"),
    ]:
        status, printed, said = query("select 1", *words)
        assert (status, printed) == (2, "") and message in said, said


def test_a_bad_record_leaves_the_old_file_unless_it_is_skipped(project, kafka, query):
    kafka.send(topic := kafka.topic(), [{"n": 1}, b"\x1b[2J{", {"n": 3}])
    (old := project.write("a.csv", "old")).chmod(0o600)
    asked = f"select * from {topic}", "-c", kafka.url, "-o", "a.csv"

    status, _, said = query(*asked)
    assert (status, old.read_text(), files(project)) == (1, "old", ["a.csv"])
    assert topic in said and "\x1b" not in said
    status, _, said = query(*asked, "--skip-undecodable")
    assert (status, old.read_text(), old.stat().st_mode & 0o777) == (3, "n\n1\n3\n", 0o600)
    assert "2 rows" in said and "skipped 1 record" in said
    assert query(*asked, "--value-format", "text")[0] == 0
    assert len(project.csv("a.csv")) == 3


def test_a_terminal_gets_progress_and_no_control_character_of_a_value(project):
    def on_a_terminal(*words, interrupt_after=None):
        ours, theirs = pty.openpty()
        process, seen = start(project, *words, stdout=theirs, stderr=theirs), b""
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(65536):
                seen += data
                if interrupt_after and interrupt_after in seen:
                    process.send_signal(signal.SIGINT)
                    interrupt_after = None
        return process.wait(60), seen.decode()

    hostile = "\x1b]0;title\x07\r\x9b2J\u202e"
    words = "select :text as a", "-p", f"text={hostile}", "-q", "--format"
    assert json.loads(on_a_terminal(*words, "jsonl")[1]) == {"a": hostile}
    status, seen = on_a_terminal(*words, "csv")
    assert status == 0 and seen.replace("\r\n", "").isprintable()
    status, seen = on_a_terminal(ENDLESS, "-o", "a.csv.zst", interrupt_after=b"wrote ")
    assert (status, files(project)) == (1, []) and seen.endswith("\r\x1b[K")


@pytest.mark.parametrize("how", ["the reader leaves", signal.SIGINT, signal.SIGTERM], ids=str)
def test_it_ends_at_once_and_cleans_up_while_nobody_reads(project, kafka, how):
    kafka.send(topic := kafka.topic(), [{"a": 1}])
    words = f"{ENDLESS}, {topic}", "-c", kafka.url, "--format", "csv"
    with start(project, *words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"n\n"
            process.stdout.close() if isinstance(how, str) else process.send_signal(how)
            eventually(lambda: process.poll() is not None)
        finally:
            process.kill()
        assert process.returncode == 1 and b"Traceback" not in process.stderr.read()
    assert list((project.root / "scratch").iterdir()) == []
