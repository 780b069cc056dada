"""Change events in Avro, Protobuf and JSON Schema."""

import json
from datetime import date, datetime
from decimal import Decimal

from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import message_factory

from change_events import UNAVAILABLE
from headrace.formats.schemas import Source, proto_files
from schema_registry import framed, logical, record, registry  # noqa: F401

SOURCE = {"connector": "postgresql", "ts_ms": 1, "table": "t"}
PROTOBUF = """
syntax = "proto3";
message Envelope {
  message Value { int32 id = 1; optional string body = 2; int32 day = 3; }
  message Source { string connector = 1; int64 ts_ms = 2; }
  Value before = 1;
  Value after = 2;
  Source source = 3;
  string op = 4;
}
"""


def marked(kind, name):
    return (kind if isinstance(kind, dict) else {"type": kind}) | {"connect.name": name}


def test_avro_events_are_applied_with_their_semantic_types(project, kafka, mysql, registry):  # noqa: F811
    day = marked("int", "io.debezium.time.Date")
    free = marked(
        record("Free", scale="int", value="bytes"), "io.debezium.data.VariableScaleDecimal"
    )
    price = logical("bytes", "decimal", precision=5, scale=2)
    value = record(
        "Value",
        day=day,
        at=["null", marked("long", "io.debezium.time.MicroTimestamp")],
        price=["null", marked(price, "org.apache.kafka.connect.data.Decimal")],
        free=["null", free],
        days=["null", {"type": "array", "items": ["null", day]}],
        data=["null", "bytes"],
    )
    source = record("Source", connector="string", ts_ms="long", table="string")
    envelope = record(
        "Envelope",
        before=["null", marked(value, "shop.t.Value")],
        after=["null", "Value"],
        source=marked(source, "io.debezium.connector.postgresql.Source"),
        op="string",
    )
    row = {"at": 1, "price": Decimal("-1.50"), "free": {"scale": 3, "value": b"\x01"}}
    whole = row | {"days": [1, None], "data": b"\0\xff"}
    left_out = row | {"days": list(UNAVAILABLE.encode()), "data": UNAVAILABLE.encode(), "at": 2}
    events = [
        *({"op": "c", "after": whole | {"day": n}} for n in range(3)),
        {"op": "u", "after": left_out | {"day": 0}},
        {"op": "d", "before": {"day": 1}},
    ]
    values = [registry.avro(envelope, each | {"source": SOURCE}) for each in events]
    keys = [registry.avro(record("Key", day=day), {"day": n}) for n in (0, 1, 2, 0, 1, 2)]
    heartbeat = registry.avro(record("Heartbeat", ts_ms="long"), {"ts_ms": 1})
    kafka.send(topic := kafka.topic(), [*values, None, heartbeat], [*keys, None])
    project.flow(mysql.sink(), triggers=[registry.trigger(kafka, topic, envelope="debezium")])
    project.run()
    assert not project.letters()
    moment, numbers = datetime(1970, 1, 1, 0, 0, 0, 2), (Decimal("-1.5"), Decimal("0.001"))
    assert mysql.run("SELECT day, at, price, free, days, data FROM t") == [
        (date(1970, 1, 1), moment, *numbers, '["1970-01-02",null]', b"\0\xff")
    ]


def test_protobuf_names_no_types_so_its_events_are_taken_only_on_request(registry):  # noqa: F811
    _, pool = proto_files.load(Source("protobuf", PROTOBUF, {}))
    envelope = message_factory.GetMessageClass(pool.FindMessageTypeByName("Envelope"))
    serialize = registry.serializer(ProtobufSerializer, envelope)
    parts = {"source": {"connector": "postgresql"}}
    records = [
        serialize(envelope(op="u", after={"id": 1, "body": UNAVAILABLE, "day": 5}, **parts)),
        serialize(envelope(op="d", before={"id": 2}, **parts)),
    ]
    assert all("valuesAsSent" in each for each in registry.cells(records, envelope="debezium"))
    (batch,) = registry.decode(records, envelope="debezium", valuesAsSent=True)
    assert {name: each.values.to_pylist() for name, each in batch.rows.present().items()} == {
        "id": ["1"],
        "day": ["5"],
    }
    assert batch.deletes.columns["id"].values.to_pylist() == ["2"]


def test_json_schema_names_its_types_in_titles(registry):  # noqa: F811
    def optional(schema):
        return {"oneOf": [{"type": "null"}, schema]}

    fields = {
        "day": optional({"type": "integer", "title": "io.debezium.time.Date"}),
        "data": {"type": "string", "connect.type": "bytes"},
    }
    row = optional({"type": "object", "title": "shop.t.Value", "properties": fields})
    parts = {"before": row, "after": row, "source": {"type": "object"}, "op": {"type": "string"}}
    id = registry.register({"type": "object", "properties": parts}, "JSON")
    event = {"before": None, "after": {"day": 1, "data": "AP8="}, "source": SOURCE, "op": "c"}
    found = registry.cells([framed(id, json.dumps(event).encode())], envelope="debezium")
    assert found == [{"day": "1970-01-02", "data": "00ff"}]
