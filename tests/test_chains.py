"""Flows that feed one another across servers, run through the command line."""

import pytest

from file_systems import SftpFolder
from harness import eventually
from receiver import Receiver


def succeed(project, *words):
    done = project.cli(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_hidden(project, secrets, *texts):
    stored = [path for path in (project.root / ".headrace").rglob("*") if path.is_file()]
    for secret in secrets:
        assert [text for text in texts if secret in text] == []
        assert [path for path in stored if secret.encode() in path.read_bytes()] == []


@pytest.fixture
def partner(scratch_server):
    with SftpFolder(scratch_server("SFTP_URL")) as folder:
        yield folder


def test_csv_on_sftp_goes_through_parquet_on_s3_to_mysql(project, partner, s3, mysql):
    mysql.run("create table t (n int, note varchar(20))")
    login = partner.connection | {"password": "{{ secret('PARTNER') }}"}
    lake = s3.connection | {"secretAccessKey": "{{ secret('LAKE') }}"}
    drop = {"type": "file", "connection": login, "path": "*.csv", "ready": "renamed"}
    drop |= {"interval": "200ms"}
    parquet = {"type": "parquet", "connection": lake, "path": "t.parquet", "rotate": {"rows": 2}}
    project.flow(parquet, id="collect", triggers=[drop])
    objects = {"type": "file", "connection": lake, "path": "*.parquet", "interval": "200ms"}
    project.flow(mysql.sink(), id="load", triggers=[objects])
    unset = project.cli("check")
    assert "Traceback" not in unset.stderr
    assert "PARTNER" in unset.stdout + unset.stderr
    project.env |= {"PARTNER": partner.server.password, "LAKE": s3.server.password}

    partner.put("a.csv", "n;note\n1;=1+1\n2;007\n3;far too long for its column\n")
    first = project.serve()
    eventually(lambda: mysql.count() == 2)
    first.kill()
    partner.server.stop()
    second = project.serve()
    eventually(lambda: "sftp://" in second.request("/readyz").text)
    ready = second.request("/readyz").text
    second.kill()
    partner.server.start()

    partner.put("b.csv", "n,note\n4,é\n")
    (project.root / "flows/collect.json").unlink()
    project.flow(parquet, id="gather", triggers=[drop])
    refused = project.cli("run", "gather").stderr
    assert "positions move" in refused
    said = [succeed(project, "positions", "move", "gather", "--from", "collect")]
    said += [succeed(project, "run", "gather"), project.cli("run", "load").stderr]
    said += [succeed(project, "positions", "show"), succeed(project, "dead-letters", "list")]
    mysql.run("alter table t modify note text")
    said += [succeed(project, "dead-letters", "replay", "load")]
    assert [*mysql.run("select n, note from t order by n")] == [
        (1, "=1+1"),
        (2, "007"),
        (3, "far too long for its column"),
        (4, "é"),
    ]
    secrets = [partner.server.password, s3.server.password]
    assert_hidden(project, secrets, first.log, second.log, ready, refused, *said)


def test_mqtt_goes_through_kafka_to_http(project, mqtt, kafka):
    topic = kafka.topic()
    project.env |= {"TOKEN": "marker-7f3a9c", "BROKER": mqtt.server.password}
    login = mqtt.server.url.replace(mqtt.server.password, "{{ secret('BROKER') }}")
    readings = mqtt.keys(connection=login, idempotency={"field": "n"})
    project.flow(kafka.sink(topic), id="collect", triggers=[readings])
    with Receiver() as receiver:
        sink = receiver.sink(headers={"Authorization": "Bearer {{ secret('TOKEN') }}"})
        project.flow(sink, id="forward", triggers=[kafka.trigger(topic)])
        receiver.answer = lambda request: (
            (422, {}, request.headers["Authorization"]) if {"n": 3} in request.rows else None
        )
        said = [succeed(project, "run", "collect")]
        mqtt.publish({"n": n} for n in range(5))
        first = project.serve()
        eventually(lambda: len(receiver.rows) == 4)
        mqtt.publish({"n": n} for n in range(5, 200))
        first.kill()

        (project.root / "flows/collect.json").unlink()
        project.flow(kafka.sink(topic), id="gather", triggers=[readings])
        said += [succeed(project, "positions", "move", "gather", "--from", "collect")]
        mqtt.publish({"n": n} for n in range(190, 210))
        said += [succeed(project, "run", "gather"), project.cli("run", "forward").stderr]
        said += [succeed(project, "positions", "show"), succeed(project, "dead-letters", "list")]
        assert_hidden(project, ["marker-7f3a9c", mqtt.server.password], first.log, *said)
        receiver.answer = lambda request: None
        succeed(project, "dead-letters", "replay", "forward")
        assert sorted(row["n"] for row in receiver.rows) == [*range(210)]
