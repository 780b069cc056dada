"""What a query reads of a topic, and that reading less never changes its answer."""

import asyncio
import json
import random
import threading
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from asking import answer_to, ask, options
from harness import encoded, eventually, unique
from headrace.config.errors import Failure
from headrace.connections.kafka.cluster import Cluster
from headrace.connections.query import Progress, Reach, open_query
from headrace.connections.query.scratch import scratch_folder

DAY = 86_400_000
START = 20_000 * DAY - 500
"""Half a second before a midnight."""
FOREVER = {"retention.ms": "-1"}
PLACE = "_partition, _offset"
FORMS = [
    "select n, late, price from a where {a}",
    "select count(*), sum(price), count(late), max(ship.zip) from a where {a}",
    f"select {PLACE}, _time, _key, n from a where {{a}} limit {{k}}",
    "select n + 1, late from a where {a} limit {k} offset 2",
    "select count(*) from a where {a} limit 1",
    "select distinct n % 3 from a where {a} order by 1 limit 2",
    "select unnest(tags) from a where {a} limit {k}",
    "select count(*) over () from a where {a} limit 1",
    "select a.n, b.n from a {join} join b on a.n % 7 = b.n % 7 where {a} and {b} order by all",
    "select a.n, b.n from a {join} join b on a.n % 7 = b.n % 7 where {a} or {b} order by all",
    "select a.n, b.n from a {join} join b on a.n = b.n and {a} and {b} order by all",
    "select a.n, b.n from a {join} join a b on a.n = b.n + 1 and {b} where {a} order by all",
    "select n from a {filter} join b on a.n = b.n and {a} and {b} order by all",
    "select a.n, b.n from a asof join b on a.n >= b.n where {b} order by all",
    "select n from a where {a} union all select n from a b where {b} order by all",
    "select n from a where n not in (select n from b where {b}) and {a} order by all",
    "select n from a where exists (select 1 from b where late = 'x' and {b}) order by all",
    f"select n from (select n, {PLACE}, _time from a limit {{k}}) a where {{a}}",
]


def condition(draw, table, depth=2):
    if depth and draw.random() < 0.6:
        left, right = (condition(draw, table, depth - 1) for _ in range(2))
        return (
            f"{draw.choice(['', '', 'not '])}({left} {draw.choice(['and', 'and', 'or'])} {right})"
        )

    def moment():
        micros = (START + draw.randrange(-50, 1100)) * 1000 + draw.choice([0, 0, 500])
        return f"make_timestamp({micros})"

    column, value = draw.choice(
        [
            ("_partition", lambda: draw.randrange(4)),
            ("_offset", lambda: draw.randrange(-2, 70) + draw.choice([0, 0, 0.5])),
            ("_time", moment),
            ("_time", moment),
            ("_time::date", lambda: f"'2024-10-0{draw.randrange(3, 6)}'"),
            ("n", lambda: draw.randrange(150)),
        ]
    )
    column, no = f"{table}.{column}", draw.choice(["", "not "])
    sign = draw.choice(["<", "<=", ">", ">=", "=", "<>"])
    return draw.choice(
        [
            f"{column} {sign} {value()}",
            f"{value()} {sign} {column}",
            f"{column} {no}between {value()} and {value()}",
            f"{column} {no}in ({value()}, {draw.choice([value(), value(), value(), 'null'])})",
            f"{column} {sign} {value()}",
            f"{column} is {no}null",
        ]
    )


def fill(kafka, topic, draw):
    """Times rise, but out of order. Some transactions abort, and some records are tombstones."""

    async def produce(producer):
        for first in range(0, 150, 15):
            await producer.begin_transaction()
            sent = []
            for n in range(first, first + 15):
                record = {"n": n, "price": n if n < 70 else n + 0.25, "tags": [n] * (n % 3)}
                record |= {"late": "x", "ship": {"zip": n}} if n > 125 else {"ship": {"city": "L"}}
                value = None if draw.random() < 0.1 else encoded(record)
                key, time = b"%d" % draw.randrange(40), START + 6 * n + draw.randrange(-90, 200)
                sent.append(await producer.send(topic, value, key, draw.randrange(3), time))
            await asyncio.gather(*sent)
            aborts = first in (30, 75)
            await (producer.abort_transaction() if aborts else producer.commit_transaction())

    kafka.producing(produce, transactional_id=unique("writer"))


def everything_in(kafka, topic):
    """As another client reads it."""
    return pa.Table.from_pylist(
        [
            {"late": None, **json.loads(each.value), "_key": each.key.decode()}
            | {"_partition": each.partition, "_offset": each.offset, "ms": each.timestamp}
            for each in kafka.committed(topic, 3)
            if each.value
        ]
    )


def test_pushing_down_gives_the_answer_of_a_full_scan(kafka):
    draw = random.Random(6)
    compact = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topics = {"a": kafka.topic(3, **FOREVER), "b": kafka.topic(3, **FOREVER)}
    for topic in topics.values():
        fill(kafka, topic, draw)
    before = len(kafka.committed(topics["b"], 3))
    compacted = kafka.topic(3, **compact)
    fill(kafka, compacted, draw)
    kafka.send(compacted, [{"n": 200 + n} for n in range(3)], keys=["last"] * 3)

    def is_compacted():
        keys = Counter((each.partition, each.key) for each in kafka.committed(compacted, 3))
        return max(keys.values()) == 1

    eventually(is_compacted, 120)
    assert len(kafka.committed(compacted, 3)) < before
    on, oracle = options(kafka), duckdb.connect()
    oracle.execute("set timezone = 'UTC'")

    async def compare(names):
        saved = 0
        for form in FORMS * 3:
            sql = form.format(
                a=condition(draw, "a"),
                b=condition(draw, "b"),
                k=draw.randrange(40),
                join=draw.choice(["inner", "left", "right", "full"]),
                filter=draw.choice(["semi", "anti"]),
            )
            ours = sql.replace("join a b", f"join {names['a']} b").replace(
                "from a b", f"from {names['a']} b"
            )
            for alias, topic in names.items():
                for word in ("from", "join"):
                    ours = ours.replace(f"{word} {alias} ", f"{word} {topic} {alias} ")
            asked = await answer_to(ours, on)
            expected = oracle.sql(sql).to_arrow_table().columns
            assert asked.rows == list(zip(*(each.to_pylist() for each in expected), strict=True)), (
                sql
            )
            saved += asked.progress.fetched < 90
        return saved

    for names in ({"a": topics["a"], "b": compacted}, {"a": compacted, "b": topics["b"]}):
        for alias, topic in names.items():
            oracle.register("records", everything_in(kafka, topic))
            time = "make_timestamptz(ms * 1000) as _time"
            oracle.execute(f"create or replace table {alias} as select *, {time} from records")
        assert asyncio.run(compare(names)) > 10


def timed_topic(kafka, times, **settings):
    topic = kafka.topic(**FOREVER, **settings)

    async def produce(producer):
        for n, time in enumerate(times):
            await producer.send_and_wait(
                topic, encoded({"n": n, "other": 0}), None, 0, START + time
            )

    kafka.producing(produce)
    return topic


def test_explain_shows_what_is_pushed_down_and_no_more_is_decoded(kafka):
    topic, on = timed_topic(kafka, [0, 10, 50, 20, 60, 30]), options(kafka)
    since = "_time >= '2024-10-03 23:59:59.53' and _time < $until"
    values = {"until": "2024-10-04 01:59:59.56+02"}

    def plan(sql):
        asked = ask(f"explain {sql}", on, parameters=values)
        assert asked.progress.fetched == 0
        return dict(zip(asked.types, asked.rows[0], strict=True))

    assert plan(f"select n from {topic} where {since} and _partition = 0 limit 5") == {
        "table": topic,
        "fields": "n",
        "partitions": "0",
        "offsets": "0: 2 to 5",
        "time": "2024-10-03T23:59:59.530Z to 2024-10-03T23:59:59.559Z",
        "limit": 5,
        "offsets_to_read": 4,
        "offsets_in_topic": 6,
    }
    asked = ask(f"select n from {topic} where {since}", on, parameters=values)
    assert (asked.rows, asked.progress.fetched) == ([(2,), (5,)], 2)
    assert plan(f"select count(*) from {topic}")["fields"] == "none"
    assert plan(f"from {topic} where _time > now() - interval 1 hour")["offsets"] == "none"
    assert plan(f"from {topic} where _offset in (1, 4) and n > 0")["offsets"] == "0: 1, 4"
    for unsafe in ("_offset > random() * 9", "_offset = 1 or n = 2", "n > 0"):
        found = plan(f"from {topic} where {unsafe} limit 1")
        assert (found["offsets_to_read"], found["limit"]) == (6, None)
    assert ask(f"from {topic} where _offset > 9", on)[:2] == (
        {"n": "BIGINT", "other": "BIGINT"},
        [],
    )


def delete_before(kafka, topic, offset):
    doomed = {TopicPartition(topic, 0): RecordsToDelete(before_offset=offset)}
    kafka.admin(lambda admin: admin.delete_records(doomed))


def test_a_time_is_found_beyond_a_segment_whose_newest_record_was_deleted(kafka, project):
    topic = timed_topic(kafka, [100, 0, 0, 5000, 6000], **{"segment.ms": "1000"})
    delete_before(kafka, topic, 1)
    sql = f"select n from {topic} where _time >= make_timestamp({(START + 50) * 1000})"
    assert ask(sql, options(kafka)).rows == [(3,), (4,)]
    start = datetime.fromtimestamp((START + 50) / 1000, UTC).isoformat()
    project.flow({"type": "csv", "path": "out.csv"}, triggers=[kafka.trigger(topic, start=start)])
    project.run()
    assert (project.root / "out.csv").read_text().split() == ["n,other", "3,0", "4,0"]


def test_an_undecodable_record_fails_the_query_unless_it_is_skipped_or_not_needed(kafka):
    topic, on = kafka.topic(), options(kafka)
    kafka.send(topic, [{"n": 0}, "{broken", {"n": 2}, b'{"n":3,"s":"\xff"}'], [b"\xff", *"abc"])
    for select in ("*", "count(*)"):
        with pytest.raises(Failure, match=f"{topic}/0 offset 1: not JSON.*skipUndecodable"):
            ask(f"select {select} from {topic}", on)
        asked = ask(f"select {select} from {topic}", options(kafka, skipUndecodable=True))
        assert asked.progress.skipped == 2
        assert asked.progress.first_skipped.startswith(f"{topic}/0 offset 1: ")
    assert asked.rows == [(2,)]
    assert ask(f"select n from {topic} limit 1", on).rows == [(0,)]
    assert ask(f"select n from {topic} where _offset in (0, 2)", on).rows == [(0,), (2,)]
    with pytest.raises(Failure, match="offset 0: the key is not UTF-8 text, but _key_bytes"):
        ask(f"select _key from {topic}", on)


@pytest.fixture
def meanwhile(monkeypatch):
    """Does something to the broker between a query's start and its first fetch."""
    fetch, actions = Cluster.fetch, []

    async def later(*args, **keys):
        while actions:
            await asyncio.to_thread(actions.pop())
        return await fetch(*args, **keys)

    monkeypatch.setattr(Cluster, "fetch", later)
    return actions.append


def test_a_query_reads_to_the_end_at_its_start_and_leaves_no_trace(own_kafka, meanwhile):
    kafka, topic = own_kafka, own_kafka.topic(2)
    kafka.send(topic, [{"n": n} for n in range(4)])

    def traces():
        groups = kafka.admin(lambda admin: admin.list_consumer_groups())
        return groups, sorted(kafka.admin(lambda admin: admin.list_topics()))

    before = traces()
    meanwhile(lambda: kafka.send(topic, [{"n": 4, "late": 1}] * 2))
    assert ask(f"from {topic}", options(kafka)).rows == [(0,), (2,), (1,), (3,)]
    with pytest.raises(Exception, match="has no topic"):
        ask("from absent", options(kafka))
    assert traces() == before


def test_records_that_go_during_a_query_are_an_error(kafka, meanwhile):
    topic, records = kafka.topic(), [{"n": n} for n in range(5)]
    kafka.send(topic, records)
    meanwhile(lambda: delete_before(kafka, topic, 3))
    with pytest.raises(Failure, match=f"{topic}/0: offsets 0 to 2 were deleted while"):
        ask(f"from {topic}", options(kafka))

    def recreate():
        kafka.admin(lambda admin: admin.delete_topics([topic]))
        kafka.send(kafka.topic(name=topic), records * 2)

    for sql in (f"from {topic}", f"from {topic} limit 1"):
        meanwhile(recreate)
        with pytest.raises(Failure, match=f"the topic {topic} was deleted while"):
            ask(sql, options(kafka))


def test_a_topic_larger_than_memory_is_sorted_and_grouped_and_can_be_cancelled(kafka, tmp_path):
    topic, count, on = kafka.topic(3), 120_000, options(kafka)
    records = [{"n": n, "text": f"{n * 7919 % count:06}" * 150} for n in range(count)]
    records[-1]["late"] = True
    kafka.send(topic, [records[n : n + 100] for n in range(0, count, 100)], compression_type="lz4")
    reach = Reach(scratch=tmp_path, memory_bytes=64 << 20)

    async def column(sql, name):
        async with open_query(sql, on, reach) as answer:
            parts = [each[name] async for each in answer.batches()]
            return answer.schema.names, pa.concat_arrays(parts).to_pylist()

    async def cancel(sql, when):
        progress = Progress()

        async def take():
            async with open_query(sql, on, reach, progress=progress) as answer:
                async for _ in answer.rows():
                    pass

        task = asyncio.create_task(take())
        while not (when(progress) or task.done()):
            await asyncio.sleep(0.002)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert asyncio.all_tasks() == {asyncio.current_task()}

    async def main():
        names, numbers = await column(f"from {topic}", "n")
        assert names == ["n", "text", "late"]
        assert numbers == sorted(range(count), key=lambda n: n // 100 % 3)
        _, numbers = await column(f"select n, text from {topic} order by text", "n")
        assert numbers == sorted(range(count), key=lambda n: n * 7919 % count)
        _, counts = await column(f"select text, count(*) as c from {topic} group by text", "c")
        assert counts == [1] * count
        await cancel(f"from {topic}", lambda progress: progress.fetched)
        await cancel(f"from {topic}", lambda progress: progress.rows)
        endless = f"select max(hash(n, range)) from (from {topic} limit 5000), range(100000000000)"
        timer = threading.Timer(1, lambda: None)
        timer.start()
        await cancel(endless, lambda _: not timer.is_alive())

    asyncio.run(main())
    assert list(tmp_path.iterdir()) == []


def test_what_a_killed_query_left_on_disk_goes_with_the_next_one(tmp_path):
    (left := tmp_path / "headrace-query-killed").mkdir()
    (left / "lock").touch()
    with scratch_folder(tmp_path) as in_use:
        (in_use / "spill").touch()
        assert ask("select 1", None, Reach(scratch=tmp_path)).rows == [(1,)]
        assert [*tmp_path.iterdir()] == [in_use]
    assert not any(tmp_path.iterdir())
