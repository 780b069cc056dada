"""What the three databases share: write modes, chosen tables, Kafka's keys and child tables."""

import random
import re
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import duckdb
import pyarrow.compute as pc
import pytest

from harness import Tombstone, encoded
from headrace.config.errors import Halt, Invalid
from headrace.engine.contracts import Trigger
from headrace.engine.messages import Changes, Messages, Position
from headrace.engine.rows import EVERY_ROW
from headrace.formats.json import JsonDecoder, KeyDecoder

TRUNCATE = {EVERY_ROW: True}
LINES = [{"from": "lines", "table": "items"}]


class DuckDbFile:
    def __init__(self, path):
        self.path = path

    def run(self, sql):
        with duckdb.connect(self.path) as connection:
            return connection.execute(sql).fetchall()

    def sink(self, table="t", **keys):
        return {"type": "duckdb", "connection": f"duckdb:{self.path}", "table": table, **keys}


@pytest.fixture(params=["mysql", "postgres", "duckdb"])
def database(request, project):
    if request.param == "duckdb":
        return DuckDbFile(project.root / "shop.duckdb")
    return request.getfixturevalue(request.param)


class WithTruncates(JsonDecoder):
    def decode_changes(self, records):
        rows, faults = self.decode(records)
        marks = rows.columns.get(EVERY_ROW)
        if marks is None:
            return Changes(rows, rows.slice(0, 0), faults)
        is_truncate = marks.values.is_valid()
        others = {name: each for name, each in rows.columns.items() if name != EVERY_ROW}
        kept = replace(rows, columns=others).filter(pc.invert(is_truncate))
        return Changes(kept, rows.filter(is_truncate), faults)


class Keyed(Trigger):
    """Pairs of key and value, in batches that end where the test says."""

    pairs: Any
    cuts: Any = ()

    @asynccontextmanager
    async def open(self, context):
        yield self

    async def run(self, feed):
        first = (await feed.claim({"keyed": Position(0)}))["keyed"].offset
        edges = sorted({first, len(self.pairs), *(cut for cut in self.cuts if cut > first)})
        for start, end in pairwise(edges):
            keys, values = (
                list(map(encoded, each)) for each in zip(*self.pairs[start:end], strict=True)
            )
            span = "keyed", Position(start), Position(end)
            messages = Messages(*span, WithTruncates(), values, range(start, end), 0, "record ")
            await feed.send(replace(messages, keys=keys, key_decoder=KeyDecoder()))
            await feed.drain()

    async def acknowledge(self, feed):
        pass


def send(project, sink, pairs, cuts=()):
    topic = {"type": "kafka", "connection": "kafka://127.0.0.1:1", "topic": "unused"}
    project.flow(sink, triggers=[topic])
    return project.run("flow", {"keyed": Keyed(type="keyed", pairs=pairs, cuts=cuts)})


def reasons(project):
    return [(letter.position, letter.field, letter.reason) for letter in project.letters()]


def test_one_flow_mirrors_thirty_topics_each_with_its_own_schema(project, kafka, database):
    prefix = kafka.topic()
    topics = [kafka.topic(name=f"{prefix}.shop.t{n}") for n in range(30)]

    async def produce(producer):
        for n, topic in enumerate(topics):
            key = {f"id{n}": 1} if n % 2 else {"region": "north", "code": "007"}
            other = dict.fromkeys(key, 2 if n % 2 else "x")
            for each, value in [(key, 1), (other, 2), (key, 3), (other, None)]:
                record = value and {"v": value if n % 3 else f"0{value}", f"own{n}": n}
                await producer.send(topic, encoded(record), encoded(each))

    kafka.producing(produce)
    sink = database.sink("{{ topic | split('[.]') | last }}", keyFrom="kafka", deletes=True)
    trigger = {"type": "kafka", "connection": kafka.url, "pattern": rf"{prefix}\.shop\..*"}
    project.flow(sink, triggers=[trigger])
    project.run()
    project.run()
    assert project.letters() == []
    for n in range(30):
        key = (1,) if n % 2 else ("north", "007")
        assert database.run(f"SELECT * FROM t{n}") == [(*key, 3 if n % 3 else "03", n)]


def test_a_field_chooses_among_the_tables_that_the_flow_allows(project, database):
    database.run("CREATE TABLE users (kind TEXT, n INT)")
    project.flow(database.sink("{{ row.kind }}", tables=["shop_*", "_head*"]))
    kinds = ["shop_a", "users", "shop_b", None, "shop_a", "_headrace_positions", "shop_.';--\"`"]
    project.push(*({"kind": kind, "n": n} for n, kind in enumerate(kinds)), {"n": 7})
    assert database.run("SELECT n FROM shop_a ORDER BY n") == [(0,), (4,)]
    assert database.run("SELECT n FROM shop_b") == [(2,)]
    assert database.run("SELECT * FROM users") == []
    found = {offset: reason for offset, _, reason in reasons(project)}
    assert found.keys() == {1, 3, 5, 7}
    assert "not among the sink's tables" in found[1]
    assert "names no table" in found[3]
    assert "Headrace's own" in found[5]


def test_a_dead_letter_is_replayed_to_its_topics_table_with_its_key(project, kafka, mysql):
    topic = kafka.topic(name=f"{kafka.topic()}.x")
    table = topic.replace(".", "_")
    mysql.run(f"CREATE TABLE `{table}` (id INT PRIMARY KEY, v VARCHAR(1))")
    kafka.send(topic, [{"v": "long"}, {"v": "a"}], keys=["1", "2"])
    project.flow(mysql.sink("{{ topic }}", keyFrom="kafka"), triggers=[kafka.trigger(topic)])
    project.run()
    mysql.run(f"ALTER TABLE `{table}` MODIFY v TEXT")
    assert project.cli("dead-letters", "replay", "flow", "--overwrite").returncode == 0
    assert mysql.run(f"SELECT * FROM `{table}` ORDER BY id") == [(1, "long"), (2, "a")]


def test_a_key_that_is_not_the_tables_is_a_dead_letter(project, database):
    pairs = [
        (None, {"v": 0}),
        ({"id": 1}, {"v": 1}),
        ({"id": 1, "shop": "b"}, {"v": 2}),
        ({"id": 2}, {"id": 3, "v": 3}),
        ("4", {"id": 4, "v": 4}),
    ]
    send(project, database.sink(keyFrom="kafka"), pairs)
    assert database.run("SELECT * FROM t ORDER BY id") == [(1, 1), (4, 4)]
    missing, wider, differing = (reason for *_, reason in reasons(project))
    assert "no Kafka key" in missing
    assert wider == "its Kafka key has the field 'shop', but the table's key is id"
    assert differing == "its Kafka key has another value"


def test_an_edited_order_replaces_its_lines(project, database):
    project.flow(database.sink("orders", key="id", deletes=True, children=LINES))
    project.push(
        {"id": 1, "lines": [{"id": 7, "sku": "a"}, {"id": 8, "sku": "b", "price": 1.5}]},
        {"id": 2, "lines": [{"sku": "c"}]},
        {"id": 3, "lines": [{"sku": "d"}]},
        {"id": 4, "lines": ["gift"]},
    )
    project.push({"id": 1, "lines": [{"id": 8, "sku": "b"}]}, {"id": 2}, Tombstone(3))
    assert database.run("SELECT * FROM orders ORDER BY id") == [(1,), (2,), (4,)]
    assert database.run("SELECT * FROM items ORDER BY 1") == [
        (1, 1, 8, "b", None, None),
        (4, 1, None, None, None, "gift"),
    ]


def test_an_order_with_a_bad_line_is_not_written_at_all(project, database):
    link = "" if isinstance(database, DuckDbFile) else ", FOREIGN KEY (ref) REFERENCES orders (num)"
    database.run(
        "CREATE TABLE orders (num INT PRIMARY KEY, note VARCHAR(9));"
        f"CREATE TABLE items (ref INT, qty INT CHECK (qty > 0){link})"
    )
    project.flow(database.sink("orders", key="num", children=[LINES[0] | {"link": "ref"}]))
    project.push({"num": 1, "note": "first", "lines": [{"qty": 1}]})
    status = project.push(
        {"num": 1, "note": "edited", "lines": [{"qty": 2}, {"qty": 0}]},
        {"num": 2, "note": "good", "lines": [{"qty": 3}]},
        {"num": 3, "lines": [{"qty": "many"}]},
        {"num": 4, "lines": {"qty": 1}},
        {"num": 5, "lines": [{"qty": 1, "ref": 2}]},
    )
    assert database.run("SELECT * FROM orders ORDER BY 1") == [(1, "first"), (2, "good")]
    assert database.run("SELECT * FROM items ORDER BY 1") == [(1, 1), (2, 3)]
    fields = [field for _, field, _ in reasons(project)]
    assert fields[0].startswith("lines[1]")
    assert fields[1:] == ["lines[0].qty", "lines", "lines[0].ref"]
    assert [(each.written, each.dead) for each in status.totals.values()] == [(1, 4)]


def test_a_child_table_without_the_link_stops_the_flow(project, mysql):
    mysql.run("CREATE TABLE items (sku TEXT)")
    project.flow(mysql.sink("orders", key="id", children=LINES))
    with pytest.raises(Halt, match="items has no column 'orders_id'"):
        project.push({"id": 1, "lines": [{"sku": "a"}]})


def history(rng, length):
    for _ in range(length):
        key, draw = rng.randrange(5), rng.random()
        lines = [{"n": rng.randrange(-1, 20)} for _ in range(rng.randrange(3))]
        fields = {"a": rng.choice([None, 1, 2]), "b": rng.randrange(9), "lines": lines}
        record = {"ver": rng.randrange(6)} | {n: v for n, v in fields.items() if rng.random() < 0.7}
        yield (None, TRUNCATE) if draw < 0.03 else ({"id": key}, None if draw < 0.15 else record)


def outcome(pairs, mode, versioned, has_children):
    """The rows, as writing one record at a time gives them."""
    rows = {}
    for key, record in pairs:
        if record is TRUNCATE:
            rows.clear()
        elif record is None:
            rows.pop(key["id"], None)
        elif (old := rows.get(key["id"])) and (
            mode == "ignore" or (versioned and record["ver"] <= old["ver"])
        ):
            continue
        elif not (has_children and any(line["n"] < 0 for line in record.get("lines", []))):
            rows[key["id"]] = (old if old and mode == "patch" else {}) | record
    return rows


@pytest.mark.parametrize("has_children", [False, True], ids=["flat", "children"])
@pytest.mark.parametrize("mode", ["upsert", "upsert-version", "patch", "patch-version", "ignore"])
def test_any_history_gives_the_same_tables_wherever_batches_end(
    project, database, mode, has_children
):
    rng = random.Random(f"{mode} {has_children}")
    mode, _, versioned = mode.partition("-")
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, ver INT, a INT, b INT);"
        "CREATE TABLE items (t_id INT, line INT, n INT CHECK (n >= 0))"
    )
    keys = {"mode": mode, "keyFrom": "kafka", "key": "id", "deletes": True}
    keys |= {"version": "ver"} if versioned else {}
    children = {"children": [LINES[0] | {"position": "line"}]}
    sink = database.sink(**keys, **(children if has_children else {"unknownFields": "ignore"}))
    pairs = []
    for cuts in (0, 3, 12):
        pairs += history(rng, 40)
        send(project, sink, pairs, rng.sample(range(len(pairs) - 40, len(pairs)), cuts))
        rows = sorted(outcome(pairs, mode, versioned, has_children).items())
        expected = [(id, row["ver"], row.get("a"), row.get("b")) for id, row in rows]
        assert database.run("SELECT * FROM t ORDER BY id") == expected
        assert database.run("SELECT * FROM items ORDER BY 1, 2") == [
            (id, position, line["n"])
            for id, row in rows
            for position, line in enumerate(row.get("lines", []) if has_children else [], 1)
        ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"table": "{{ row.kind }}"}, "a record could name any table"),
        ({"table": "{{ inputs.x }}"}, "only topic and row.<field>"),
        ({"table": "{{ topic }}"}, "only a kafka trigger gives"),
        ({"keyFrom": "kafka"}, "only a kafka trigger gives"),
        ({"tables": ["a"]}, "tables needs"),
        ({"children": LINES}, "children need a key"),
        ({"key": ["a", "b"], "children": [LINES[0] | {"link": "a"}]}, "link needs a column"),
        ({"key": "a", "children": LINES * 2}, "a table of its own"),
        ({"table": "x_{{ row.kind }}", "mode": "replace"}, "takes one table"),
    ],
)
def test_what_cannot_work_is_refused(project, keys, message):
    project.flow({"type": "mysql", "connection": "mysql://u@127.0.0.1/d", "table": "t"} | keys)
    with pytest.raises(Invalid, match=re.escape(message)):
        project.run()
