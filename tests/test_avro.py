"""Avro records as columns, held against Confluent's serializer and against fastavro."""
# ruff: noqa: F811

import io
import json
import random
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import count
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer

from headrace.formats.schemas.avro_writing import AvroWriter
from schema_registry import avro_bytes, framed, logical, record, registry  # noqa: F401

MOMENT = datetime(2025, 6, 1, 23, 30, 5, 123456, UTC)
ID = UUID("0b9d1c6e-7f0a-4c5e-9a55-2f4a7d3e8c11")
MONEY = logical("bytes", "decimal", precision=10, scale=2)
MISFIT = "the record is cut short, corrupt or has bytes left over, by its Avro schema"


def fixed(name, size, **more):
    return {"type": "fixed", "name": name, "size": size, **more}


def array(items):
    return {"type": "array", "items": items}


def enum(*symbols, **more):
    return {"type": "enum", "name": "State", "symbols": symbols, **more}


def long(number):
    return avro_bytes("long", number)


TYPES = [
    ("long", -(2**63), "integer", "-9223372036854775808"),
    ("float", 1.1, "double", "1.1"),
    ("double", float("inf"), "double", "inf"),
    ("boolean", True, "boolean", "true"),
    ("string", 'é"\n', "text", 'é"\n'),
    ("bytes", b"\xff\0", "binary", "ff00"),
    (["null", "int"], None, "integer", None),
    (enum("NEW", "PAID"), "PAID", "text", "PAID"),
    (MONEY, Decimal("-0.05"), "decimal(10,2)", "-0.05"),
    (
        logical("bytes", "decimal", precision=38, scale=30),
        Decimal(0),
        "decimal(38,30)",
        "0." + "0" * 30,
    ),
    (logical("bytes", "decimal", precision=64), Decimal(10**50 + 1), "number", str(10**50 + 1)),
    (logical("bytes", "big-decimal"), b"\4\4\xd2\6", "number", "1.234"),
    (logical("int", "date"), date(1, 1, 1), "date", "0001-01-01"),
    (logical("int", "time-millis"), time(10, 0), "time", "10:00:00"),
    (logical("long", "time-micros"), time(23, 59, 59, 999999), "time", "23:59:59.999999"),
    (logical("long", "timestamp-millis"), -1, "timestamptz", "1969-12-31T23:59:59.999Z"),
    (logical("long", "timestamp-micros"), MOMENT, "timestamptz", "2025-06-01T23:30:05.123456Z"),
    (logical("long", "timestamp-nanos"), 1, "timestamptz", "1970-01-01T00:00:00.000000001Z"),
    (logical("long", "local-timestamp-millis"), 10_000, "timestamp", "1970-01-01 00:00:10"),
    (logical("long", "local-timestamp-micros"), 10, "timestamp", "1970-01-01 00:00:00.00001"),
    (logical("long", "local-timestamp-nanos"), 10, "timestamp", "1970-01-01 00:00:00.00000001"),
    (logical("string", "uuid"), ID, "text", str(ID)),
    (logical("long", "unheard-of"), 5, "integer", "5"),
    (array(MONEY), [Decimal("1.10")], "json", "[1.10]"),
    ({"type": "map", "values": "double"}, {'"': float("nan")}, "json", '{"\\"":"nan"}'),
    (
        record("Line", n="long", b="bytes"),
        {"n": 2**62 + 1, "b": b"a"},
        "json",
        '{"n":4611686018427387905,"b":"61"}',
    ),
]
FASTAVROS_TYPES = [
    (fixed("A", 2), b"\0\1", "binary", "0001"),
    (
        fixed("B", 17, logicalType="decimal", precision=5, scale=1),
        Decimal(-3),
        "decimal(5,1)",
        "-3.0",
    ),
    (fixed("C", 16, logicalType="uuid"), ID.bytes, "text", str(ID)),
    (
        fixed("D", 12, logicalType="duration"),
        struct.pack("<III", 1, 2, 3),
        "json",
        '{"months":1,"days":2,"milliseconds":3}',
    ),
    (["null", "int", "string"], "7", "json", '"7"'),
    (array("null"), [], "json", "[]"),
    (record("Empty"), {}, "json", "{}"),
    (
        record("Link", next=["null", "Link"]),
        {"next": {"next": None}},
        "json",
        '{"next":{"next":null}}',
    ),
]


@pytest.mark.parametrize("cases", [TYPES, TYPES + FASTAVROS_TYPES], ids=["pyruhvro", "fastavro"])
def test_each_type_gives_its_column(registry, cases):
    schema = record(**{f"c{n}": case[0] for n, case in enumerate(cases)})
    serialize = registry.serializer(AvroSerializer, schema)
    (batch,) = registry.decode([serialize({f"c{n}": case[1] for n, case in enumerate(cases)})] * 2)
    found = [(str(each.type), each.values[1].as_py()) for each in batch.rows.columns.values()]
    assert found == [case[2:] for case in cases]


def test_a_value_that_is_no_record_is_one_field_and_a_union_is_its_branch(registry):
    events = [record("Paid", id="int"), record("Sent", id="int", to="string")]
    records = [
        registry.serializer(AvroSerializer, "string")("a"),
        registry.serializer(AvroSerializer, "bytes")(b"\xff"),
        registry.avro(events, ("Sent", {"id": 1, "to": "x"})),
        registry.avro(events, ("Paid", {"id": 2})),
        b'{"id": 3}',
    ]
    found = [{"value": "a"}, {"value": "ff"}, {"id": "1", "to": "x"}, {"id": "2"}, {"id": "3"}]
    assert registry.cells(records) == found
    assert "does not start with the id of a schema" in registry.cells(records, format="avro")[4]
    assert registry.cells(records, format="protobuf")[0] == "its schema 1 is Avro, not Protobuf"
    assert registry.cells(records[2:3], wanted={"to"}) == [{"to": "x"}]


@pytest.mark.parametrize("last", [{}, {"z": record("Nothing")}], ids=["pyruhvro", "fastavro"])
def test_a_bad_record_is_refused_alone_whatever_lengths_it_claims(registry, last):
    cases = [
        ("string", b"\2a", b"\2a\0", MISFIT),
        ("string", b"\2a", b"\4a", MISFIT),
        ("string", b"\2a", b"", MISFIT),
        ("string", b"\2a", long(2**62), MISFIT),
        ("string", b"\2a", long(-1), MISFIT),
        ("string", b"\2a", b"\2\xff", "a: the value is not UTF-8 text"),
        (array("int"), b"\0", long(2**62), MISFIT),
        (array("null"), b"\0", long(2**62) + b"\0", MISFIT),
        (array(record("None")), b"\0", long(2**62) + b"\0", MISFIT),
        (["null", "int"], b"\0", long(-1) + b"\2", MISFIT),
        ("int", b"\0", long(2**31), "a: 2147483648 is out of range for an int"),
        (enum("A"), b"\0", long(-1), "a: -1 is out of range for the enum State"),
        (MONEY, b"\2\1", b"\x0a\x7f\0\0\0\0", "a: the number has more digits than decimal(10,2)"),
        (MONEY, b"\2\1", long(9999) + bytes(9999), "a: the number has more than 1,000 digits"),
        (
            logical("int", "date"),
            b"\0",
            long(2**31 - 1),
            "a: 2147483647 is out of range for a date",
        ),
        (logical("long", "timestamp-millis"), b"\0", long(2**62), "years 1 to 9999"),
        (logical("int", "time-millis"), b"\0", long(86_400_000), "out of range for a time of day"),
        (record("Link", next=["null", "Link"]), b"\0", b"\2" * 99 + b"\0", "nested too deeply"),
        (record("Link", next=["null", "Link"]), b"\0", b"\2" * 10**6 + b"\0", "nested too deeply"),
    ]
    for kind, good, bad, reason in cases:
        id = registry.register(record(a=kind, **last))
        first, middle, third = registry.cells([framed(id, each) for each in (good, bad, good)])
        assert isinstance(first, dict) and first == third and reason in middle, (kind, bad[:9])


def test_a_schema_that_cannot_be_used_makes_dead_letters(registry):
    doubling = "null"
    for n in range(40):
        doubling = record(f"R{n}", a=doubling, b=f"R{n - 1}" if n else "null")
    schemas = [
        record(a="Missing"),
        {"type": "record"},
        record(a=doubling),
        record(a="Order"),
    ]
    found = registry.cells([framed(registry.register(each), b"\0") for each in schemas])
    assert found[0] == "the schema 1 cannot be used: it does not define the type 'Missing'"
    assert found[1] == "the schema 2 cannot be used: it is not an Avro schema"
    assert "more than 50,000 types" in found[2]
    assert "nested too deeply" in found[3]


def test_a_schema_may_refer_to_others(registry):
    registry.register(enum("A", "B", namespace="shop"), subject="shop.State")
    line = record("Line", state="State") | {"namespace": "shop"}
    registry.register(line, references=["shop.State"], subject="shop.Line")
    id = registry.register(record(line="shop.Line"), references=["shop.Line"])
    gone = registry.register(record(line="Gone"), references=["Gone"])
    found, lost = registry.cells([framed(id, b"\2"), framed(gone, b"")])
    assert found == {"line": '{"state":"B"}'}
    assert "it needs version 1 of 'Gone', which is gone" in lost


FIRST = record(id="int", client="string", note="bytes", total=MONEY, state=enum("NEW", "ODD"))
SECOND = record(
    id="double",
    customer=("string", {"aliases": ["client"]}),
    note="string",
    total=logical("bytes", "decimal", precision=12, scale=3),
    state=enum("PAID", "NEW", "OTHER", default="OTHER"),
    tags=({"type": "map", "values": ["null", MONEY]}, {"default": {"a": "\u00ff"}}),
    country=(["string", "null"], {"default": "DE"}),
)
OLD = {"id": 1, "client": "a", "note": b"n", "total": Decimal("1.50"), "state": "ODD"}
NEW = {"id": 2.5, "customer": "b", "note": "n", "total": Decimal(2), "state": "PAID", "tags": {}}


def test_a_record_has_the_fields_of_its_own_schema_whatever_is_beside_it(registry):
    wider = record(id="long", extra="boolean")
    records = [
        registry.avro(FIRST, OLD),
        registry.avro(wider, {"id": 2**40, "extra": True}),
        registry.avro(FIRST, OLD),
        registry.avro(SECOND, NEW),
    ]
    alone = [registry.cells([each])[0] for each in records]
    assert alone[0] == {"id": "1", "client": "a", "note": "6e", "total": "1.50", "state": "ODD"}
    assert registry.cells(records) == alone
    assert [len(batch.rows) for batch in registry.decode(records)] == [3, 1]


def test_a_readers_schema_gives_defaults_aliases_and_promotions(registry):
    records = [
        registry.avro(FIRST, OLD),
        registry.avro(SECOND, NEW),
        registry.avro(record(id="int"), {"id": 1}),
        registry.avro(record("Refund", id="int"), {"id": 1}),
    ]
    old, new, short, other = registry.cells(records, readerSchema=registry.register(SECOND))
    assert old == {
        "id": "1",
        "customer": "a",
        "note": "n",
        "total": "1.50",
        "state": "OTHER",
        "tags": '{"a":-0.01}',
        "country": "DE",
    }
    assert (new["id"], new["total"], new["tags"]) == ("2.5", "2.000", "{}")
    assert "it lacks 'customer', which has no default in the reader's schema" in short
    assert "the reader's schema wants Order, not Refund" in other


class Random(random.Random):
    """Schemas, and values of them."""

    def schema(self, depth, names, rare):
        kinds = [
            "boolean",
            "int",
            "long",
            "double",
            "string",
            "bytes",
            MONEY,
            logical("int", "date"),
        ]
        kinds += [logical("long", "timestamp-micros"), enum("A", "B", name=f"E{next(names)}")]
        kinds += [fixed(f"F{next(names)}", 3), ["string", "null", "long", "boolean"]] * rare
        if not depth or self.random() < 0.4:
            return self.choice(kinds)
        inner = self.schema(depth - 1, names, rare)
        match self.randrange(4):
            case 0:
                return array(inner)
            case 1:
                return {"type": "map", "values": inner}
            case 2 if not isinstance(inner, list):
                return self.sample(["null", inner], 2)
        return record(f"R{next(names)}", a=inner, b=self.schema(depth - 1, names, rare))

    def value(self, schema):
        if isinstance(schema, list):
            return self.value(self.choice(schema))
        kind = schema if isinstance(schema, str) else schema.get("logicalType", schema["type"])
        some = range(self.randrange(4))
        return {
            "null": lambda: None,
            "boolean": lambda: self.random() < 0.5,
            "int": lambda: self.randrange(-(2**31), 2**31),
            "long": lambda: self.randrange(-(2**63), 2**63) >> self.randrange(64),
            "double": lambda: self.uniform(-1, 1) * 10.0 ** self.randrange(-30, 30),
            "string": lambda: "".join(self.choice('a"\\\n\0é😀') for _ in some),
            "bytes": lambda: self.randbytes(len(some)),
            "fixed": lambda: self.randbytes(3),
            "enum": lambda: self.choice("AB"),
            "decimal": lambda: Decimal(self.randrange(-(10**9), 10**9) >> self.randrange(30)) / 100,
            "date": lambda: date.fromordinal(self.randrange(1, 3652059)),
            "timestamp-micros": lambda: MOMENT + (MOMENT - MOMENT.replace(1)) * self.uniform(-1, 1),
            "array": lambda: [self.value(schema["items"]) for _ in some],
            "map": lambda: {self.value("string"): self.value(schema["values"]) for _ in some},
            "record": lambda: {f["name"]: self.value(f["type"]) for f in schema["fields"]},
        }[kind]()


def is_same(value, found):
    """Whether what fastavro reads is what our JSON holds."""
    match value:
        case dict():
            return [*value] == [*found] and is_same([*value.values()], [*found.values()])
        case list():
            return len(value) == len(found) and all(map(is_same, value, found))
        case bytes():
            return value.hex() == found
        case date():
            return value == type(value).fromisoformat(found)
        case float():
            return value == float(found)
    return value == found and isinstance(value, bool) == isinstance(found, bool)


def documents(batches):
    for batch in batches:
        cells = batch.rows.columns["v"].as_json().fill_null("null").to_pylist()
        for index, cell in zip(batch.rows.record.to_pylist(), cells, strict=True):
            yield index, json.loads(cell, parse_float=Decimal)


def test_any_schema_reads_and_writes_as_fastavro_does(registry):
    for seed in range(80):
        source = Random(seed)
        schema = record(v=source.schema(3, count(), rare=seed % 2))
        id, parsed = registry.register(schema), fastavro.parse_schema(schema)
        values = [source.value(schema) for _ in range(12)]
        bodies = [avro_bytes(parsed, each) for each in values]
        if not seed % 2:  # in the others' union, fastavro may choose another branch that fits
            write = AvroWriter(json.dumps(schema)).write
            written = [io.BytesIO(write(id, each)[5:]) for each in values]
            assert [fastavro.schemaless_reader(each, parsed) for each in written] == values, seed
        for n in source.sample(range(12), 3):
            at = source.randrange(len(bodies[n]))
            bodies[n] = bodies[n][:at] + source.randbytes(source.randrange(3)) + bodies[n][at + 1 :]
        found = dict(
            documents(b for b in registry.decode([framed(id, x) for x in bodies]) if b.rows)
        )
        assert len(found) >= 9, seed
        for index, value in found.items():
            buffer = io.BytesIO(bodies[index])
            expected = fastavro.schemaless_reader(buffer, parsed)["v"]
            assert not buffer.read() and is_same(expected, value), (seed, index)
