"""Flows on topics whose records have schemas, and the registry's part in them."""
# ruff: noqa: F811

import asyncio
import base64
import json
import ssl
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import message_factory

from harness import eventually
from headrace.config.errors import Halt, Invalid, Outage
from headrace.config.model import Loading
from headrace.config.registry import SchemaRegistry
from headrace.connections.registry import Registry
from headrace.formats import ion
from headrace.formats.schemas import Source, proto_files
from headrace.service.project import Project as LoadedProject
from schema_registry import StandIn, apicurio, avro_bytes, framed, logical, record, registry  # noqa: F401
from server import Server

AT = datetime(2025, 6, 1, 23, 30, 5, 123000, UTC)
KEY = record("Key", id="long")
ORDER = record(
    id="long",
    total=logical("bytes", "decimal", precision=10, scale=2),
    at=logical("long", "timestamp-millis"),
)
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Other { int32 n = 1; }
message Order { int64 id = 1; google.protobuf.Timestamp at = 2; string note = 3; }"""
SETTINGS = "connections:\n  events: {{url: {}, schemaRegistry: {}}}"


def order(id, total="1.50"):
    return {"id": id, "total": Decimal(total), "at": AT}


def test_confluents_serializers_and_a_real_registry_fill_a_typed_table(
    project, kafka, mysql, apicurio
):
    topic = kafka.topic()
    later = ORDER | {"fields": [*ORDER["fields"], *record(day=logical("int", "date"))["fields"]]}
    _, pool = proto_files.load(Source("protobuf", PROTO))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    event = {"title": "Order", "type": "object", "properties": {"id": {"type": "integer"}}}
    first, key = (apicurio.serializer(AvroSerializer, each) for each in (ORDER, KEY))
    values = [
        first(order(1)),
        apicurio.serializer(AvroSerializer, later)(order(2) | {"day": date(2025, 6, 2)}),
        first(order(3)),
        apicurio.serializer(ProtobufSerializer, message)(message(id=4, at=AT, note="p")),
        apicurio.serializer(JSONSerializer, event)({"id": 5, "note": "j"}),
        None,
        framed(999, b""),
    ]
    kafka.send(topic, values, [key({"id": n}) for n in (1, 2, 3, 4, 5, 3, 6)])
    sink = mysql.sink(key="id", deletes=True)
    project.flow(sink, triggers=[apicurio.trigger(kafka, topic)])
    project.run()

    at = AT.replace(tzinfo=None)
    assert mysql.run("SELECT id, total, at, day, note FROM t ORDER BY id") == [
        (1, Decimal("1.50"), at, None, None),
        (2, Decimal("1.50"), at, date(2025, 6, 2), None),
        (4, None, at, None, "p"),
        (5, None, None, None, "j"),
    ]
    assert ("total", "decimal(22,2)") in [row[:2] for row in mysql.run("SHOW COLUMNS FROM t")]
    (letter,) = project.letters()
    assert letter.reason == f"the schema registry at {apicurio.url} has no schema 999"
    asyncio.run(Registry(SchemaRegistry(url=apicurio.url)).check())


def test_a_promoted_field_is_stored_alike_in_one_run_or_in_several(project, kafka, mysql, registry):
    versions = [("int", 1), ("long", 2**40), ("float", 0.1), ("double", 2.5), ("int", 3)]
    values = [registry.avro(record(n=kind), {"n": number}) for kind, number in versions]
    for table, lots in {"whole": [values], "single": [[each] for each in values]}.items():
        topic = kafka.topic()
        project.flow(mysql.sink(table), id=table, triggers=[registry.trigger(kafka, topic)])
        for lot in lots:
            kafka.send(topic, lot)
            project.run(table)
        found = [Decimal(str(n)) for (n,) in mysql.run(f"SELECT n FROM {table}")]
        assert found == [Decimal(str(number)) for _, number in versions]


def replay(project, code=0):
    done = project.cli("dead-letters", "replay", "flow", "--overwrite")
    assert done.returncode == code, done.stderr


def test_records_wait_as_dead_letters_for_a_registry_and_then_for_their_schemas(
    project, kafka, mysql, registry
):
    topic = kafka.topic()
    values = [framed(7, avro_bytes(ORDER, order(n))) for n in (1, 2)]
    kafka.send(topic, values, [framed(8, avro_bytes("string", each)) for each in ("a", "007")])
    sink = mysql.sink("{{ topic }}", keyFrom="kafka", key="name")
    other = registry.trigger(kafka, kafka.topic(), id="other")
    project.flow(sink, triggers=[kafka.trigger(topic), other])
    project.run()
    assert "(7), as Avro, Protobuf and JSON Schema records do; set schemaRegistry" in (
        project.letters()[0].reason
    )

    project.flow(sink, triggers=[registry.trigger(kafka, topic, metadata={"k": "key"}), other])
    registry.register(ORDER, id=7)
    replay(project, code=3)
    assert project.letters()[-1].reason.startswith("its key cannot be read: the schema registry")
    assert "metadata: {id: keyBytes}" in project.letters()[-1].reason

    registry.register("string", id=8)
    replay(project)
    found = mysql.run(f"SELECT name, k, id, total FROM {topic} ORDER BY id")
    assert found == [("a", "a", 1, Decimal("1.50")), ("007", "007", 2, Decimal("1.50"))]


def test_a_change_event_is_replayed_in_its_envelope(project, kafka, mysql, registry):
    topic, source = kafka.topic(), record("Source", connector="string", ts_ms="long")
    row = ORDER | {"connect.name": "shop.public.orders.Value"}
    event = record(
        "Envelope", before=["null", row], after=["null", "Order"], source=source, op="string"
    )
    common = {"before": None, "after": None, "source": {"connector": "postgresql", "ts_ms": 1}}
    changes = [{"op": "c", "after": order(n)} for n in (1, 2)] + [{"op": "d", "before": order(1)}]
    values = [framed(9, avro_bytes(event, common | each)) for each in changes]
    kafka.send(topic, values, [registry.avro(KEY, {"id": n}) for n in (1, 2, 1)])
    project.flow(mysql.sink(), triggers=[registry.trigger(kafka, topic, envelope="debezium")])
    project.run()
    assert len(project.letters()) == 3

    registry.register(event, id=9)
    replay(project)
    assert mysql.run("SELECT id, total FROM t") == [(2, Decimal("1.50"))]


def test_a_tombstone_whose_key_has_an_unknown_schema_waits_alone(project, kafka, mysql, registry):
    topic, key = kafka.topic(), framed(50, avro_bytes(KEY, {"id": 1}))
    values = [registry.avro(ORDER, order(1)), None, registry.avro(ORDER, order(2))]
    kafka.send(topic, values, [key] * 3)
    project.flow(mysql.sink(key="id", deletes=True), triggers=[registry.trigger(kafka, topic)])
    project.run()
    assert (mysql.count(), len(project.letters())) == (2, 1)

    registry.register(KEY, id=50)
    replay(project)
    assert mysql.run("SELECT id FROM t") == [(2,)]


def test_a_registry_that_fails_pauses_the_flow_and_shows_no_secret(project, kafka, registry):
    topic, login = kafka.topic(), base64.b64encode(b"me:s3cret:,@").decode()
    keys = [registry.avro(KEY, {"id": 1}), None, registry.avro(KEY, {"id": 3}) + b"x"]
    kafka.send(topic, [registry.avro(ORDER, order(n)) for n in (1, 2, 3)], keys)
    url = registry.url.replace("//", "//me:s3cret%3A%2C%40@")
    project.write("headrace.yaml", SETTINGS.format(kafka.url, url))
    trigger = kafka.trigger(topic, connection="events", metadata={"k": "key"})
    project.flow({"type": "csv", "path": "out.csv"}, triggers=[trigger])
    for authorization, answer, message in [
        ("Bearer other", None, r"refused the login \(401\)"),
        (None, (503, {}), "it answered 503"),
        (None, (404, b"<html>"), "answered 404, and not as a registry does; check its URL"),
        (None, (200, b"<html>"), "answered 200, and not as a registry does"),
    ]:
        registry.authorization, registry.answer = authorization, answer
        with pytest.raises(
            Halt, match=f"gave up.*schema registry at {registry.url}.*{message}"
        ) as raised:
            project.run()
        assert "s3cret" not in str(raised.value) and login not in str(raised.value)
    assert project.letters() == []

    registry.authorization, registry.answer, registry.requests = f"Basic {login}", None, []
    project.run()
    assert [(row["id"], row["k"]) for row in project.csv("out.csv")] == [
        ("1", '{"id":1}'),
        ("2", ""),
    ]
    assert project.letters()[0].reason.startswith("its key cannot be read: the record is cut short")
    assert len(registry.requests) == 2


def test_a_registry_is_verified_and_takes_a_token_and_a_certificate(tmp_path):
    files = Server("unused")
    files.folder = tmp_path
    files.make_certificates()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    server, gone = StandIn(tls), StandIn(tls)
    server.authorization = "Bearer t0ken"
    gone.close()
    full = {"token": "t0ken", "caFile": "ca.pem", "certFile": "server.pem", "keyFile": "server.key"}

    def ask(url=server.url, **changes):
        keys = {"url": url} | full | changes
        settings = SchemaRegistry.model_validate(keys, context=Loading(tmp_path))
        return asyncio.run(Registry(settings).source(server.register("int")))

    try:
        assert ask() == ask(f"{gone.url}, {server.url}") == Source("avro", '"int"', {})
        by_name = server.url.replace("127.0.0.1", "localhost")
        assert ask(by_name, tls="verifyCa")
        for changes, message in [
            ({"caFile": None}, "its certificate is not trusted"),
            ({"url": by_name}, "its certificate is not trusted"),
            ({"certFile": None, "keyFile": None}, "connect"),
            ({"token": "wrong"}, "refused the login"),
        ]:
            with pytest.raises(Outage, match=message):
                ask(**changes)
        with pytest.raises(Halt, match=r"cannot load the TLS files.*missing\.pem"):
            ask(caFile="missing.pem")
    finally:
        server.close()


def test_an_unknown_id_is_asked_for_once_and_an_answer_has_a_limit(registry):
    found = registry.cells([framed(5, b""), framed(2**31, b""), framed(5, b"x")] * 50)
    assert found[-1].endswith("has no schema 5") and len(registry.requests) == 1
    assert (
        "set schemaRegistry on the connection, and neither format: json"
        in (registry.cells([framed(5, b"")], format="json")[0])
    )
    assert registry.cells([framed(5, b"")], format="bytes") == [{"value": "0000000005"}]
    with pytest.raises(Halt, match=r"readerSchema: .* has no schema 9"):
        registry.cells([registry.avro("int", 1)], readerSchema=9)
    registry.answer = 200, bytes(9 << 20)
    assert registry.cells([framed(6, b"")]) == [
        "the schema 6 cannot be used: it is larger than 8 MiB"
    ]


@pytest.mark.parametrize(
    ("keys", "registry_keys", "message"),
    [
        ({"format": "avro"}, None, "this needs schemaRegistry on the connection"),
        ({"format": "csv", "readerSchema": 1}, "http://r", "has no other format"),
        ({}, "registry:8081", "expected a URL such as https://host:8081"),
        ({}, "http://me:hunter2/x@r", "in a password, write"),
        ({}, {"url": "http://me:hunter2@r", "token": "t"}, "either a token or a username"),
        ({}, {"url": "http://r", "caFile": "ca.pem"}, "must start with https://"),
        ({}, {"url": "http://r", "token": "hunter2\n"}, "a character that HTTP does not allow"),
        ({"serdeProperties": {"schema.registry.url": "http://r"}}, None, "a flow that has 'tasks'"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, keys, registry_keys, message):
    connection = {"url": "kafka://127.0.0.1:1", "schemaRegistry": registry_keys}
    trigger = {"type": "kafka", "topic": "t", "connection": connection, **keys}
    project.flow({"type": "log"}, triggers=[trigger])
    with pytest.raises(Invalid, match=rf"flow.json:\d+.*{message}") as raised:
        LoadedProject(project.root).find("flow")
    assert "hunter2" not in str(raised.value)


def test_kestras_tasks_and_trigger_write_and_read_avro(project, kafka, registry, monkeypatch):
    topic = kafka.topic()
    monkeypatch.setenv("LOGIN", "me:s3cret")
    serde = {
        "schema.registry.url": registry.url,
        "basic.auth.credentials.source": "USER_INFO",
        "basic.auth.user.info": "{{ secret('LOGIN') }}",
    }
    shared = {"properties": {"bootstrap.servers": kafka.address}, "serdeProperties": serde}
    shared |= {"topic": topic}
    value = {"id": 1, "total": 1.5, "at": "2025-06-02T01:30:05.123+02:00"}
    produce = shared | {
        "type": "io.kestra.plugin.kafka.Produce",
        "valueSerializer": "AVRO",
        "valueAvroSchema": json.dumps(ORDER),
        "from": [{"key": "k", "value": value}],
    }
    consume = shared | {"type": "io.kestra.plugin.kafka.Consume", "valueDeserializer": "AVRO"}
    kafka.send(topic, [b"not avro"])
    registry.authorization = f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    project.tasks(produce, consume | {"maxRecords": 2})
    run = project.execute()

    assert run.state == "WARNING", run.log
    with run.file(run.outputs["t2"]["uri"]).open("rb") as file:
        assert [(row["key"], row["value"]) for row in ion.load(file)] == [("k", order(1))]
    assert run.outputs["t2"]["rejectedCount"] == 1
    client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": "me:s3cret"})
    read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
    assert read(kafka.committed(topic)[1].value, SerializationContext(topic, "value")) == order(1)
    assert registry.subjects == {f"{topic}-value": [1]}

    for change, problem in [
        ({"total": 1.505}, "total: its type would round it"),
        ({"x": 1}, "no field 'x'"),
    ]:
        project.tasks(produce | {"from": {"value": value | change}})
        assert problem in "".join(project.execute().log)

    trigger = {"type": "kafka", "topic": topic, "start": 1, "serdeProperties": serde}
    echo = {"type": "return", "format": "{{ trigger.key }} {{ trigger.value.total }}"}
    project.tasks(echo, id="each", triggers=[trigger | {"connection": kafka.url}])
    project.env["LOGIN"] = "me:s3cret"
    project.serve()
    (started,) = eventually(lambda: project.runs("each", "SUCCESS"))
    assert project.execution(started.id).outputs["t1"] == {"value": "k 1.50"}
