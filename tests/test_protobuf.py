"""Protobuf and JSON Schema records as columns, from Confluent's serializers."""
# ruff: noqa: F811

import random

import pytest
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import json_format, message_factory

from headrace.formats.schemas import Source, proto_files
from schema_registry import framed, registry  # noqa: F401

MONEY = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; string unit = 2; }'
ORDER = """
syntax = "proto3";
package shop;
import "shop/money.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "google/type/timeofday.proto";

message Order {
  enum State { NEW = 0; PAID = 1; }
  int64 id = 1;
  uint64 big = 2;
  optional int32 floor = 3;
  State state = 4;
  oneof way { string card = 5; bool cash = 6; }
  float weight = 7;
  bytes mark = 8;
  map<int32, Money> fees = 9;
  repeated Order parts = 10;
  google.protobuf.Timestamp at = 11;
  google.protobuf.Duration took = 12;
  google.protobuf.Int64Value count = 13;
  google.protobuf.Struct more = 14;
  google.type.Date day = 15;
  google.type.TimeOfDay time = 16;
  confluent.type.Decimal rate = 17;
  confluent.type.Decimal total = 18 [(confluent.field_meta) = {
    params: [{ key: "precision", value: "10" }, { key: "scale", value: "2" }] }];
  message Note { string text = 1; }
}
message Tree {
  sint64 a = 1; fixed64 b = 2; double c = 3; string d = 4; optional bool e = 5;
  repeated int32 f = 6; map<string, Tree> g = 7; Tree h = 8; google.protobuf.Timestamp i = 9;
}
"""


@pytest.fixture(scope="module")
def kinds():
    _, pool = proto_files.load(Source("protobuf", ORDER, {"shop/money.proto": MONEY}))
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))


def test_each_type_gives_its_column_and_an_unset_field_its_default_or_null(registry, kinds):
    order = kinds("Order")
    full = order(
        id=-(2**63),
        big=2**64 - 1,
        floor=0,
        state=7,
        cash=False,
        weight=1.1,
        mark=b"\xff",
        fees={2: {"cents": 2**53 + 1}, -1: {}},
        at={"seconds": 253402300799, "nanos": 1},
        took={"seconds": -1, "nanos": -5},
        count={},
        more={"b": [None, True], "a": 1.5},
        day={"year": 2025, "month": 6, "day": 1},
        time={"hours": 10, "nanos": 500_000_000},
        rate={"value": b"\xff", "scale": 9},
        total={"value": b"\x04\xd2", "scale": 2},
    )
    (batch,) = registry.decode(
        list(map(registry.serializer(ProtobufSerializer, order), [full, order()]))
    )
    found = {name: (str(c.type), *c.values.to_pylist()) for name, c in batch.rows.columns.items()}
    assert found == {
        "id": ("integer", "-9223372036854775808", "0"),
        "big": ("ubigint", "18446744073709551615", "0"),
        "floor": ("integer", "0", None),
        "state": ("text", "7", "NEW"),
        "card": ("text", None, None),
        "cash": ("boolean", "false", None),
        "weight": ("double", "1.1", "0"),
        "mark": ("binary", "ff", ""),
        "fees": (
            "json",
            '{"-1":{"cents":0,"unit":""},"2":{"cents":9007199254740993,"unit":""}}',
            "{}",
        ),
        "parts": ("json", "[]", "[]"),
        "at": ("timestamptz", "9999-12-31T23:59:59.000000001Z", None),
        "took": ("decimal(21,9)", "-1.000000005", None),
        "count": ("integer", "0", None),
        "more": ("json", '{"a":1.5,"b":[null,true]}', None),
        "day": ("date", "2025-06-01", None),
        "time": ("time", "10:00:00.5", None),
        "rate": ("number", "-0.000000001", None),
        "total": ("decimal(10,2)", "12.34", None),
    }


def test_a_header_names_any_message_of_a_schema_in_text_or_compiled(registry, kinds):
    note = kinds("Order.Note")
    compiled = registry.serializer(ProtobufSerializer, note)(note(text="a"))
    registry.register(MONEY, "PROTOBUF", subject="money")
    id = registry.register(ORDER.replace("shop/money.proto", "money"), "PROTOBUF", ["money"])
    broken = registry.register("message {", "PROTOBUF")
    headers = [b"\4\0\0\x0a\1b", b"\2\2\x08\1", b"\0\x08\5", b"\2\0\x08\6", b"\2\x08", b"\xfe\xff"]
    records = [compiled, *(framed(id, each) for each in headers), framed(broken, b"\0")]
    found = registry.cells(records, wanted={"text", "a", "id"})
    assert found[:5] == [{"text": "a"}, {"text": "b"}, {"a": "-1"}, {"id": "5"}, {"id": "6"}]
    assert "it has no message at the indexes [4]" in found[5]
    assert found[6] == "its header is cut short or corrupt"
    assert "it does not compile: schema.proto:1:9: Expected message name" in found[7]


def test_a_bad_message_is_refused_alone(registry, kinds):
    order = kinds("Order")
    serialize = registry.serializer(ProtobufSerializer, order)
    good, deep = serialize(order(id=1, card="abc")), order()
    for _ in range(70):
        deep = order(parts=[deep])
    cases = {
        good[:-1]: "cut short or corrupt",
        good + b"\0": "cut short or corrupt",
        good + b"\x2a\xff\xff\xff\xff\x07": "cut short or corrupt",
        good + b"\x2a\1\xff": "cut short or corrupt",
        good + b"\xf8\7\1": "has a field, or bytes, that its schema's shop.Order lacks",
        good + b"\x0a\1a": "has a field, or bytes",
        serialize(deep): "nested too deeply",
        serialize(order(at={"seconds": 2**40})): "at: 1099511627776 is out of range",
        serialize(order(rate={"scale": -(2**31)})): "rate: the number has more than 1,000 digits",
        serialize(order(total={"value": b"\1", "scale": 3})): "total: '0.001'",
        serialize(order(day={"month": 1})): "day: it is not a whole date",
    }
    first, *bad, wasteful = registry.cells([good, *cases, good + b"\x10\0"])
    assert first == wasteful and first["card"] == "abc"
    assert [(a, b) for a, b in zip(cases.values(), bad, strict=True) if a not in b] == []


def test_a_readers_schema_goes_by_the_numbers_of_fields(registry):
    def schema(fields):
        return registry.register(f'syntax = "proto2"; message A {{ {fields} }}', "PROTOBUF")

    old = framed(schema("optional int32 a = 1; optional int32 gone = 2;"), b"\0\x08\5\x10\6")
    other = framed(schema("optional string a = 1;"), b"\0\x0a\1a")
    reader = schema(
        "optional int64 b = 1; optional int32 c = 3 [default = 9]; optional bool d = 4;"
    )
    found, refused = registry.cells([old, other], readerSchema=reader)
    assert found == {"b": "5", "c": "9", "d": None}
    assert "the reader's schema has another type for 'a'" in refused


def test_any_message_comes_back_through_protobufs_own_json(registry, kinds):
    tree, source = kinds("Tree"), random.Random(1)

    def text():
        return "".join(source.choices('a"\\\n\0é😀', k=source.randrange(4)))

    def grow(depth):
        fields = {
            "a": source.randrange(-(2**63), 2**63),
            "b": source.randrange(2**64),
            "c": source.uniform(-1, 1) * 10.0 ** source.randrange(-30, 30),
            "d": text(),
            "e": source.random() < 0.5,
            "f": [source.randrange(-9, 9) for _ in range(source.randrange(3))],
            "i": {"seconds": source.randrange(-(10**10), 10**11), "nanos": source.randrange(10**9)},
        }
        if depth:
            fields |= {"g": {text(): grow(depth - 1) for _ in "ab"}, "h": grow(depth - 1)}
        return tree(**{name: each for name, each in fields.items() if source.random() < 0.6})

    messages = [tree(h=grow(3)) for _ in range(200)]
    found = registry.cells(list(map(registry.serializer(ProtobufSerializer, tree), messages)))
    assert [json_format.Parse(each["h"], tree()) for each in found] == [m.h for m in messages]


EVENT = {
    "title": "Event",
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "total": {"type": "number"},
        "day": {"type": ["string", "null"], "format": "date"},
        "at": {"oneOf": [{"type": "null"}, {"$ref": "#/$defs/moment"}]},
        "note": {"type": ["null", "string"]},
    },
    "$defs": {"moment": {"type": "string", "format": "date-time"}},
}


def test_a_json_schema_types_the_columns_and_changes_no_number(registry):
    serialize = registry.serializer(JSONSerializer, EVENT)
    first = {"id": 1, "day": "2025-06-01", "at": "2025-06-01T01:30:00.120+02:00", "note": None}
    records = [serialize(first), serialize({"at": None, "more": [1]})]
    (batch,) = registry.decode(records)
    kinds = {name: str(each.type) for name, each in batch.rows.columns.items()}
    assert kinds == {
        "id": "integer",
        "day": "date",
        "at": "timestamptz",
        "note": "text",
        "more": "json",
    }

    bodies = [b'{"id":1e30,"total":0.10}', b'{"at":"2025-06-01"}', b'{"day":5}', b"{}x", b""]
    found = registry.cells([*records, *(records[0][:5] + each for each in bodies)])
    assert found[:3] == [
        {"id": "1", "day": "2025-06-01", "at": "2025-05-31T23:30:00.12Z", "note": None},
        {"at": None, "more": "[1]"},
        {"id": "1e30", "total": "0.10"},
    ]
    assert found[3].startswith("at: its schema wants a time with its zone")
    assert found[4].startswith("day: its schema wants a date")
    assert found[5].startswith("not JSON") and found[6].startswith("not JSON")


def test_a_json_schema_may_refer_to_others_or_be_of_a_bare_value(registry):
    registry.register({"day": {"type": "string", "format": "date"}}, "JSON", subject="common.json")
    schema = {"properties": {"a": {"$ref": "common.json#/day"}, "b": {"$ref": "#/properties/b"}}}
    id = registry.register(schema, "JSON", ["common.json"])
    bare = registry.serializer(JSONSerializer, {"title": "Key", "type": "string"})("k")
    first, second = registry.decode([framed(id, b'{"a":"2025-06-01","b":1}'), bare])
    assert [str(each.type) for each in first.rows.columns.values()] == ["date", "number"]
    assert second.rows.columns["value"].values.to_pylist() == ["k"]
