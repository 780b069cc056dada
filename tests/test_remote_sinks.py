"""File sinks on SFTP and S3."""

import json
import random
import re
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from threading import Thread

import pytest

from crashing import survives
from harness import Project
from headrace.config.errors import Failure, Halt
from headrace.config.model import Loading
from headrace.tasks.pipeline.stages import fill
from proxy import proxy
from written_files import records_in

DROP = [{"type": "file", "path": "in/*", "ready": "renamed"}]


def sink(remote, name="t.jsonl", **keys):
    return {"type": "json", "path": f"{remote.url}/{name}", "connection": remote.connection} | keys


def numbers(remote):
    return sorted(row["n"] for name in remote.names() for row in records_in(name, remote.get(name)))


def waiting(project):
    return [path for path in project.root.glob(".headrace/spools/*/outbox/**/*") if path.is_file()]


def test_segments_go_to_their_partitions_and_leave_nothing_behind(project, remote):
    project.flow(sink(remote, "lake/t.jsonl.gz", partitionBy={"column": "day"}))
    project.push({"n": 1, "day": "2025-06-01"}, {"n": 2, "day": "2025-06-02"})
    assert [re.sub(r"-[0-9a-f]{16}", "", name) for name in remote.names()] == [
        "lake/date=2025-06-01/t-000001.jsonl.gz",
        "lake/date=2025-06-02/t-000001.jsonl.gz",
    ]
    assert numbers(remote) == [1, 2]
    assert not list(project.root.glob(".headrace/spools/*/outbox/*"))


def test_other_writers_and_a_lost_state_overwrite_nothing(project, tmp_path, remote):
    other = Project(tmp_path / "other")
    for n, each in enumerate([project, other]):
        each.flow(sink(remote))
        each.push({"n": n})
    shutil.rmtree(project.root / ".headrace")
    project.log.clear()
    project.push({"n": 2})
    assert numbers(remote) == [0, 1, 2]


def test_a_file_of_several_parts_arrives_whole(project, remote):
    chance = random.Random(1)
    records = [{"n": n, "noise": chance.randbytes(50_000).hex()} for n in range(100)]
    project.flow(sink(remote))
    project.push(*records)
    (name,) = remote.names()
    assert records_in(name, remote.get(name)) == records


def test_nothing_more_is_taken_while_the_server_is_down(project, s3):
    down = []

    def fails(request):
        if request.startswith(b"PUT") and not down:
            down.append(True)
            return True  # the object arrives, and the reply is lost
        if down == [True]:
            raise ConnectionResetError
        return False

    with proxy(s3.server.port, fails) as port:
        connection = s3.connection | {"endpoint": f"http://127.0.0.1:{port}"}
        project.flow(sink(s3, rotate={"rows": 1}, connection=connection))
        for first in (0, 3):
            with pytest.raises(Halt, match="gave up"):
                project.push(*({"n": n} for n in range(first, first + 3)), cuts=[1, 2])
            assert len(waiting(project)) == 1
        down.append(False)
        project.push()
    assert (numbers(s3), waiting(project)) == ([*range(6)], [])


def test_a_crash_at_any_step_of_a_replacement_shows_the_old_file_or_the_new(project, sftp):
    project.flow(sink(sftp, mode="replace"), triggers=DROP)
    project.write("in/a.jsonl", '{"n":0}\n')
    project.run()
    for step in count(1):
        project.write("in/a.jsonl", f'{{"n":{step}}}\n')
        finished = survives(project, step, Project.run)
        assert records_in("t.jsonl", sftp.get("t.jsonl")) in ([{"n": step - 1}], [{"n": step}])
        project.run()
        assert (sftp.names(), numbers(sftp)) == (["t.jsonl"], [step])
        if finished:
            break
    assert step > 8


def test_check_states_the_remote_guarantee_without_the_password(project):
    project.flow({"type": "parquet", "path": "sftp://me:hunter22@127.0.0.1/t.parquet"})
    said = project.cli("check").stdout
    assert "sftp://me@127.0.0.1/t.parquet: exactly once while one project folder" in said


def test_a_task_writes_to_the_url_that_its_run_fills_in(project, remote):
    project.write("in.jsonl", '{"n":1}\n')
    stages = [
        {"type": "file", "path": "in.jsonl"},
        sink(remote, "{{ inputs.to }}.jsonl", mode="replace"),
    ]
    project.tasks({"type": "pipeline", "stages": stages}, inputs=[{"id": "to", "type": "STRING"}])
    assert project.execute(to="a b").state == "SUCCESS"
    assert project.execute(to="../up").state == "FAILED"
    assert (remote.names(), numbers(remote)) == (["a b.jsonl"], [1])


def test_a_value_in_a_url_stays_a_value():
    stage = {"type": "json", "path": "sftp://{{ inputs.user }}:pw@host/{{ inputs.folder }}/t.jsonl"}
    filled = fill(stage, {"inputs": {"user": "a:b@other/", "folder": "x@y"}}, Loading(Path()))
    assert filled["path"] == "sftp://a%3Ab%40other%2F:pw@host/x@y/t.jsonl"
    with pytest.raises(Failure, match="first folder"):
        fill(stage, {"inputs": {"user": "a", "folder": "~"}}, Loading(Path()))


AWKWARD = [
    {"=a": "=1+1", "b": "'=x"},
    {"=a": None, "b": None},
    {"=a": "NULL", "b": ""},
    {"=a": "@me", "b": "a,b"},
]


@pytest.mark.parametrize(
    "keys",
    [{"mode": "replace"}, {"rotate": {"rows": 3}, "partitionBy": {"column": "day"}}],
    ids=["replace", "segments"],
)
@pytest.mark.parametrize("reader", ["trigger", "source"])
def test_a_csv_file_reads_back_from_the_server_as_it_was_written(project, remote, keys, reader):
    day = {"day": "2025-06-01"} if "partitionBy" in keys else {}
    rows = [row | day for row in AWKWARD]
    project.write("in/a.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    project.flow(sink(remote, "t.csv", type="csv", nullMarker="NULL", **keys), triggers=DROP)
    project.run()
    files = {"type": "file", "connection": remote.connection, "path": "**/*.csv"}
    out = {"type": "json", "path": "back.jsonl"}
    if reader == "trigger":
        project.flow(out, id="back", triggers=[files | {"ready": "renamed"}])
    else:
        project.flow(files, out, id="back", triggers=[])
    project.run("back")
    assert records_in("back.jsonl", (project.root / "back.jsonl").read_bytes()) == rows


def test_a_sidecar_that_is_out_of_date_is_replaced_and_a_newer_one_is_refused(project, remote):
    project.flow(sink(remote, "t.csv", type="csv"))
    remote.put(".t.csv.headrace", '{"format":1}\n')
    project.push({"n": 1})
    assert json.loads(remote.get(".t.csv.headrace"))["dialect"]["guarded"]
    remote.put(".t.csv.headrace", '{"format":2}\n')
    with pytest.raises(Halt, match="format 2, from a newer Headrace"):
        project.push({"n": 2})
    files = {"type": "file", "connection": remote.connection, "path": "*.csv", "ready": "renamed"}
    project.flow({"type": "json", "path": "back.jsonl"}, id="back", triggers=[files])
    project.run("back")
    assert "format 2, from a newer Headrace" in str(project.letters())


def test_a_spool_from_a_newer_version_is_left_alone(project, sftp):
    project.flow(sink(sftp))
    project.push({"n": 1})
    (sidecar,) = project.root.glob(".headrace/spools/*/.*.headrace")
    sidecar.write_text('{"format":2}\n')
    with pytest.raises(Halt, match="format 2, from a newer Headrace"):
        project.push({"n": 2})
    assert numbers(sftp) == [1]


@pytest.mark.parametrize("status", [b"400 Bad Request", b"403 Forbidden"])
def test_a_key_that_may_not_ask_for_a_sidecar_still_reads_its_file(project, status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            refused = self.path.endswith(".headrace")
            code = b"KeyTooLongError" if status.startswith(b"400") else b"AccessDenied"
            body = b"<Error><Code>%b</Code></Error>" % code if refused else b"n\n1\n"
            self.wfile.write(
                b'HTTP/1.0 %b\r\nETag: "a"\r\nLast-Modified: Sun, 01 Jun 2025 00:00:00 GMT\r\n'
                b"Content-Length: %d\r\n\r\n%b"
                % (status if refused else b"200 OK", len(body), body * (self.command == "GET"))
            )

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        connection = {"url": "s3://b", "endpoint": endpoint, "credentials": "anonymous"}
        files = {"type": "file", "connection": connection, "path": "a.csv"}
        project.flow(files, {"type": "csv", "path": "out.csv"}, triggers=[])
        project.run()
        server.shutdown()
    assert project.csv("out.csv") == [{"n": "1"}]
