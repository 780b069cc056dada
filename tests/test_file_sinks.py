"""The JSON and Parquet sinks' files."""

import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Project
from headrace.config.errors import Halt, Invalid
from headrace.sinks.parquet import spool
from written_files import records_in

JSON = {"type": "json", "path": "out/t.jsonl"}
PARQUET = {"type": "parquet", "path": "out/t.parquet"}
DROP = [{"type": "file", "path": "in/*", "ready": "renamed"}]


def paths(project):
    return sorted((project.root / "out").rglob("t*"))


def tables(project):
    return [pq.ParquetFile(path).read() for path in paths(project)]


def test_json_keeps_digits_nesting_and_absence(project):
    lines = [
        '{"a":18446744073709551615,"b":0.1234567890123456789012345678901234567890,"c":"007"}',
        '{"a":null,"d":{"e":[1.50,"x\\ny",null]}}',
        '{"a":"mixed","quote\\"d":1e400}',
        "{}",
    ]
    project.flow(JSON)
    project.push(*lines, '{"d":{\n "e": 1\r\n}}')
    assert paths(project)[0].read_text().splitlines() == [*lines, '{"d":{"e": 1}}']


@pytest.mark.parametrize("cuts", [[], [1], [1, 2, 3]])
def test_json_segments_do_not_depend_on_where_batches_end(project, cuts):
    project.flow(JSON | {"path": "out/t.jsonl.gz", "rotate": {"size": 20}})
    project.push({"a": 1, "b": 2}, {"b": 3, "a": 4}, {"c": 5}, {"c": 6, "a": 7}, cuts=cuts)
    found = {
        p.name: [list(r.items()) for r in records_in(p.name, p.read_bytes())]
        for p in paths(project)
    }
    assert found == {
        "t-000001.jsonl.gz": [[("a", 1), ("b", 2)], [("a", 4), ("b", 3)]],
        "t-000002.jsonl.gz": [[("c", 5)], [("a", 7), ("c", 6)]],
    }


def test_json_is_appended_to_lines_but_not_to_an_array(project):
    project.flow(JSON)
    path = project.write("out/t.jsonl", '[{"a":1}]')
    with pytest.raises(Halt, match="one JSON object a line"):
        project.push({"a": 2})
    path.write_text('{"a":1}')
    project.push()
    assert path.read_text() == '{"a":1}\n{"a":2}\n'


def test_a_path_keeps_its_format(project):
    project.flow(JSON)
    project.push({"a": 1})
    project.flow(JSON | {"type": "csv"})
    with pytest.raises(Halt, match="belongs to a json sink"):
        project.push({"a": 2})


@pytest.mark.parametrize("sink", [JSON, PARQUET], ids=["json", "parquet"])
def test_replace_swaps_in_each_file(project, sink):
    project.flow(sink | {"mode": "replace", "allowEmpty": True}, triggers=DROP)
    for content, expected in [('{"a":1}\n', [{"a": 1}]), ('{"b":"x"}\n', [{"b": "x"}]), ("\n", [])]:
        project.write("in/a.jsonl", content)
        project.run()
        (path,) = paths(project)
        assert records_in(path.name, path.read_bytes()) == expected
    assert not list(project.root.rglob("*.part"))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1", "-9223372036854775808", "1e3"], "BIGINT", [1, -(2**63), 1000]),
        (["1", "18446744073709551615"], "DECIMAL(38,0)", [1, 2**64 - 1]),
        (["1", "0.25", "1.5E-3"], "DECIMAL(38,4)", [1, Decimal("0.25"), Decimal("0.0015")]),
        (["0." + "7" * 38], "DECIMAL(38,38)", [Decimal("0." + "7" * 38)]),
        (["9" * 20, "0." + "1" * 19], "VARCHAR", ["9" * 20, "0." + "1" * 19]),
        (["1", "1e99999999999"], "VARCHAR", ["1", "1e99999999999"]),
        (['"007"', '"8"', '"2025-01-05"'], "VARCHAR", ["007", "8", "2025-01-05"]),
        (["true", "null", "false"], "BOOLEAN", [True, None, False]),
        (['{"b":1.10}', "[18446744073709551616]"], "JSON", ['{"b":1.10}', f"[{2**64}]"]),
        (["1.50", "true", '"x"', "[1]"], "VARCHAR", ["1.50", "true", "x", "[1]"]),
    ],
)
@pytest.mark.parametrize("cuts", [[], [1, 2, 3]], ids=["together", "apart"])
def test_parquet_infers_a_type_that_loses_nothing(project, values, kind, expected, cuts):
    project.flow(PARQUET)
    project.push(*(f'{{"a":{value}}}' for value in values), cuts=cuts[: len(values) - 1])
    found = duckdb.connect().read_parquet(str(paths(project)[0]))
    assert (str(found.types[0]), [a for (a,) in found.fetchall()]) == (kind, expected)
    assert tables(project)[0]["a"].to_pylist() == expected


def test_parquet_takes_csv_cells_for_numbers_only_if_they_stay_the_same(project):
    project.flow(PARQUET, triggers=DROP)
    project.write("in/a.csv", "zip,n,price\n007,1,1.5\n10,,2\n")
    project.run()
    assert tables(project)[0].to_pydict() == {
        "zip": ["007", "10"],
        "n": [1, None],
        "price": [1.5, 2],
    }


def test_parquet_takes_no_thousands_point_for_a_decimal_one(project):
    project.flow(PARQUET, triggers=DROP)
    project.write("in/a.csv", "n;price\n1.200;12,50\n3;1.000,25\n")
    project.run()
    assert tables(project)[0]["n"].to_pylist() == ["1.200", "3"]


def test_parquet_takes_any_name_for_a_column(project):
    record = {"": 1, "a b.c": 2, "nul\0": 3, "🦊": 4}
    project.flow(PARQUET)
    project.push(record)
    assert tables(project)[0].to_pylist() == [record]


def test_parquet_keeps_declared_types(project):
    moment = datetime(2025, 6, 1, 10, 30)
    declared = {
        "decimal(10,2)": ("1.5", pa.decimal128(10, 2), Decimal("1.50")),
        "ubigint": (2**64 - 1, pa.uint64(), 2**64 - 1),
        "double": (0.1, pa.float64(), 0.1),
        "text": (7, pa.string(), "7"),
        "json": (7, pa.json_(), "7"),
        "boolean": ("yes", pa.bool_(), True),
        "binary": ("hi", pa.binary(), b"hi"),
        "date": ("2025-06-01", pa.date32(), date(2025, 6, 1)),
        "time": ("10:30:00.25", pa.time64("us"), time(10, 30, 0, 250000)),
        "timestamp": ("2025-06-01 10:30", pa.timestamp("us"), moment),
        "timestamptz": (
            "2025-06-01T12:30:00+02:00",
            pa.timestamp("us", "UTC"),
            moment.replace(tzinfo=UTC),
        ),
    }
    kinds = {f"c{n}": kind for n, kind in enumerate(declared)}
    project.flow(PARQUET | {"rotate": {"rows": 1}}, columns=kinds)
    project.push({name: declared[kind][0] for name, kind in kinds.items()}, dict.fromkeys(kinds))
    full, empty = tables(project)
    assert full.schema.types == empty.schema.types == [each[1] for each in declared.values()]
    assert list(full.to_pylist()[0].values()) == [each[2] for each in declared.values()]


def test_parquet_keeps_a_database_value_that_its_type_lacks_as_text(project, mysql):
    mysql.run("CREATE TABLE s (t TIME, d DECIMAL(50,2), n INT); INSERT s VALUES ('25:00', 1e40, 1)")
    source = {"type": "mysql", "connection": mysql.url, "query": "SELECT * FROM s"}
    project.flow(source, PARQUET, triggers=[])
    project.run()
    assert tables(project)[0].to_pylist() == [{"t": "25:00:00", "d": f"{10**40}.00", "n": 1}]


def test_parquet_types_are_remembered_and_only_widen_until_one_is_declared(project):
    project.flow(PARQUET)
    for record in [{"a": None}, {"a": 1}, {"a": 2.5}, {"b": True}, {"a": 3}, {"a": "x"}, {"a": 4}]:
        project.push(record)
    project.flow(PARQUET, columns={"a": "integer"})
    project.push({"a": 5})
    decimal = pa.decimal128(38, 1)
    widening = [pa.null(), pa.int64(), decimal, decimal, decimal, pa.string(), pa.string()]
    assert [table["a"].type for table in tables(project)] == [*widening, pa.int64()]
    assert [table.column_names for table in tables(project)] == [["a"]] * 3 + [["a", "b"]] * 5
    query = f"SELECT a FROM read_parquet('{project.root}/out/t*', union_by_name = true)"
    assert len(duckdb.connect().sql(query).fetchall()) == 8


def test_parquet_writes_the_listed_columns(project):
    project.flow(PARQUET | {"columns": ["c", "Order ID"]})
    project.push({"order_id": 1, "private": "x"}, {"ORDER-ID": 2})
    assert tables(project)[0].to_pydict() == {"c": [None, None], "Order ID": [1, 2]}


@pytest.mark.parametrize("seed", range(4))
def test_parquet_files_do_not_depend_on_where_batches_end(tmp_path, seed):
    chance = random.Random(seed)
    values = [1, 2, 3, None, None, 2**64, 2.5, -0.125, "007", True, [1]]
    records = [
        {"day": f"2025-06-0{chance.randint(1, 3)}"}
        | {name: chance.choice(values) for name in "abcdef" if chance.random() < 0.25}
        for _ in range(20)
    ]
    rotation = {"rotate": {"size": 30}, "partitionBy": {"column": "day"}}
    results = []
    for cuts in ([], range(20), chance.sample(range(20), 4)):
        project = Project(tmp_path / str(len(results)))
        project.flow(PARQUET | rotation)
        project.push(*records, cuts=cuts)
        results.append(tables(project))
    assert sum(map(len, results[0])) == 20
    assert results[0] == results[1] == results[2]


def test_a_parquet_file_is_written_a_row_group_at_a_time(project, monkeypatch):
    monkeypatch.setattr(spool, "GROUP_CELLS", 20)
    project.flow(PARQUET)
    project.push(*({"n": n} for n in range(29)), {"n": 0.5}, cuts=range(0, 30, 5))
    assert pq.ParquetFile(paths(project)[0]).num_row_groups == 3
    assert tables(project)[0]["n"].to_pylist() == [*range(29), 0.5]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (PARQUET | {"mode": "append"}, "use segments or replace"),
        (PARQUET | {"path": "t.parquet.gz"}, "drop .gz"),
        (JSON | {"path": "sftp://me:pw@127.0.0.1/t.jsonl", "mode": "append"}, "use segments or"),
        (JSON | {"path": "sftp://me:pw@127.0.0.1"}, "this is a folder"),
        (JSON | {"path": "s3://bucket/t.jsonl"}, "needs a connection"),
        (JSON | {"path": "ftp://127.0.0.1/t.jsonl"}, "starts with sftp:// or s3://"),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(project, keys, message):
    project.flow(keys)
    with pytest.raises(Invalid, match=message):
        project.run()
