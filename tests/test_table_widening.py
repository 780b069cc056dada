"""Tables that Headrace creates take any value, and spell it alike in each database."""
# ruff: noqa: F811

from decimal import Decimal

import pytest

from any_database import database, reasons  # noqa: F401
from schema_registry import record, registry  # noqa: F401

SPELLINGS = {
    "DOUBLE": ["1.5", "0.00001", "1e300", "100000000000000000000", "nan", "inf", "-inf"],
    "DECIMAL(9, 3)": ["4.5", "-0.001", "12"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["2025-06-01", "0001-01-01", "12000-01-01"],
    "TIME": ["10:00:00.25", "10:00:00", "00:00:00.000001"],
    "TIMESTAMP": ["2025-06-01 10:00:00.25", "2025-06-01 10:00:00", "12000-01-01 00:00:00"],
    "TIMESTAMP_NS": ["2025-06-01 10:00:00.25", "2025-06-01 10:00:00.123456789"],
    "TIMESTAMPTZ": ["2025-06-01T10:00:00.25Z", "2025-06-01T10:00:00Z"],
}
ROWS = max(map(len, SPELLINGS.values()))


def test_values_are_spelled_alike_before_and_after_their_column_becomes_text(project, database):
    fields = [f"c{n}" for n in range(len(SPELLINGS))]
    table = [[each[n % len(each)] for each in SPELLINGS.values()] for n in range(ROWS)]
    casts = ", ".join(
        f"{name}::{kind} AS {name}" for name, kind in zip(fields, SPELLINGS, strict=True)
    )
    typed = {"type": "sql", "query": f"SELECT n, {casts} FROM rows"}
    expected = []
    for stages, rows in [([typed], table), ([], [["x"] * len(fields)]), ([typed], table)]:
        project.flow(*stages, database.sink())
        numbered = [(len(expected) + n, *row) for n, row in enumerate(rows)]
        records = (dict(zip(["n", *fields], row, strict=True)) for row in numbered)
        project.push(*records, cuts=range(len(rows)))
        expected += numbered
    assert reasons(project) == []
    assert database.run("SELECT * FROM t ORDER BY n") == expected


def test_nan_leaves_a_column_a_double_where_the_database_has_it(project, database):
    project.flow({"type": "sql", "query": "SELECT n, v::DOUBLE AS v FROM rows"}, database.sink())
    project.push({"n": 1, "v": "1.5"}, {"n": 2, "v": "nan"}, {"n": 3, "v": "-inf"})
    values = [value for (value,) in database.run("SELECT v FROM t ORDER BY n")]
    assert list(map(str, values)) == ["1.5", "nan", "-inf"]
    assert set(map(type, values)) == {str if database.sink()["type"] == "mysql" else float}


@pytest.mark.parametrize(("last", "stored"), [(2.5, [1, Decimal("2.5")]), (1e300, ["1", "1e300"])])
def test_a_field_promoted_to_a_double_stays_a_number_while_it_can(
    project, kafka, database, registry, last, stored
):
    topic = kafka.topic()
    values = [registry.avro(record(v=kind), {"v": v}) for kind, v in [("int", 1), ("double", last)]]
    kafka.send(topic, values)
    project.flow(database.sink(), triggers=[registry.trigger(kafka, topic)])
    project.run()
    assert [value for (value,) in database.run("SELECT v FROM t ORDER BY v")] == stored
