"""The natural query gives the right answer, on JSON and on CSV."""

import json
from decimal import Decimal

import pytest

from harness import Tombstone

OUT = {"type": "csv", "path": "out.csv", "guardFormulas": False, "nullMarker": "~"}


def sql(query, **keys):
    return {"type": "sql", "query": query, **keys}


def written(project):
    return ["|".join(row.values()) for row in project.csv("out.csv")]


def reasons(project):
    return [letter.reason for letter in project.letters()]


def on_json(project, query, *records):
    project.flow(sql(query), OUT)
    project.push(*records)
    return written(project)


def on_csv(project, query, text):
    project.write("in.csv", text)
    project.flow({"type": "file", "path": "in.csv"}, sql(query), OUT, triggers=[])
    project.run()
    return written(project)


@pytest.mark.parametrize(
    ("expressions", "fields", "expected"),
    [
        ("a * b, a + b, a - b, a % b", {"a": "1.10", "b": "3"}, "3.30|4.10|-1.90|1.10"),
        ("a + b", {"a": "0.1", "b": "0.2"}, "0.3"),
        ("a * b, a > 10, round(a / b, 2)", {"a": '"2.50"', "b": '"4"'}, "10.00|false|0.63"),
        ("a, a + 1", {"a": "9007199254740993"}, "9007199254740993|9007199254740994"),
        ("a, a - 1", {"a": "18446744073709551615"}, "18446744073709551615|18446744073709551614"),
        ("a * 2", {"a": "98765432109876543.21"}, "197530864219753086.42"),
        ("a + 1", {"a": "0.1234567890123456789012"}, "1.1234567890123456789012"),
        ("a, a * 2", {"a": "1e-7"}, "1e-7|0.0000002"),
        ("z, z + 1, z || '-', length(z)", {"z": '"00731"'}, "00731|732|00731-|5"),
        ("z = '731', z = 731, z like '00%'", {"z": '"00731"'}, "false|true|true"),
        ("lpad(n, 3, '0'), concat('#', n), n * 2", {"n": "7"}, "007|#7|14"),
        ("upper(s), split_part(s, '@', 2), trim(s)", {"s": '"å@b "'}, "Å@B |b |å@b"),
        ("case when n > 5 then 'many' else n end", {"n": "7"}, "many"),
        ("coalesce(a, b), coalesce(b, a)", {"a": '"+49 30"', "b": "12"}, "+49 30|12"),
        ("coalesce(a, 0) + 1, ifnull(a, 'none')", {"a": "null", "b": "1"}, "1|none"),
        ("a + 1, upper(a), year(a), a.b, len(a)", {"a": "null", "b": "1"}, "~|~|~|~|~"),
        ("not ok, ok::int", {"ok": "true"}, "false|1"),
        ("d + 1, d - date '2025-05-30'", {"d": '"2025-06-01"'}, "2025-06-02|2"),
        ("left(d, 4), month(d), d < '2025-06-02'", {"d": '"2025-06-01"'}, "2025|6|true"),
        (
            "t, t::date, t::timestamp, t at time zone 'Asia/Tokyo', t = '2025-06-02T04:30:00Z'",
            {"t": '"2025-06-01T23:30:00-05:00"'},
            "2025-06-01T23:30:00-05:00|2025-06-02|2025-06-02 04:30:00|2025-06-02 13:30:00|true",
        ),
        (
            "t - interval 1 hour, strftime(t, '%H:%M')",
            {"t": '"2025-06-02T04:30:00.123456789Z"'},
            "2025-06-02T03:30:00.123456Z|04:30",
        ),
        ("to_timestamp(e)", {"e": "1748838600"}, "2025-06-02T04:30:00Z"),
        ("strptime(d, '%Y%m%d')::date", {"d": "20250601"}, "2025-06-01"),
        ("try_cast(a as int), try_cast(a as date)", {"a": '"n/a"'}, "~|~"),
    ],
)
@pytest.mark.parametrize("form", ["json", "csv"])
def test_expressions(project, form, expressions, fields, expected):
    query = f"select {expressions} from rows"
    if form == "json":
        found = on_json(
            project, query, "{" + ",".join(f'"{k}":{v}' for k, v in fields.items()) + "}"
        )
    else:
        cells = ("" if value == "null" else value.strip('"') for value in fields.values())
        found = on_csv(project, query, f"{','.join(fields)}\n{','.join(cells)}\n")
    assert (found, reasons(project)) == ([expected], [])


ORDER = """{"id": 1, "price": 1.5, "tags": ["a", "b", "c"],
  "ship": {"city": "Lund", "zip": "007", "kg": 1.25, "value": 98765432109876543.21},
  "lines": [{"sku": "K1", "n": 2, "price": 1.15}, {"sku": "K2", "n": 3, "price": 2.25}]}"""


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select ship.city, ship->>'zip' z, lines[1].sku from rows", ["Lund|007|K2"]),
        ("select upper(ship.city), ship.kg * 2 from rows", ["LUND|2.50"]),
        ("select (ship->>'$.value') + 1 from rows", ["98765432109876544.21"]),
        ("select id from rows where ship.city = 'Lund' and ship.kg > 1", ["1"]),
        ("select ship.city as town from rows where town like 'L%'", ["Lund"]),
        ("select len(tags), 'b' in tags, array_to_string(tags, '+') from rows", ["3|true|a+b+c"]),
        ("select id, unnest(tags) from rows", ["1|a", "1|b", "1|c"]),
        ("select upper(tag) from rows, unnest(tags) t(tag)", ["A", "B", "C"]),
        ("select tag from rows left join unnest(tags) t(tag) on true", ["a", "b", "c"]),
        ("select l.sku, l.n * l.price from rows, unnest(lines) l", ["K1|2.30", "K2|6.75"]),
        ("select l.n + 1 from (select unnest(lines) l from rows) where l.sku = 'K2'", ["4"]),
        ("select * exclude (tags, ship, lines) from rows, unnest([7]) u(n)", ["1|1.5|7"]),
        ("with a as (select ship s from rows) select s.kg * 4 from a", ["5.00"]),
        ("with a as (select *, price * 3 as price from rows) select price + 1 from a", ["5.5"]),
        ("select price + 1 from (select r.*, price * 3 as price from rows r)", ["5.5"]),
        (
            "select ship.zip from rows where ship.zip > 1 union all select 'x' from rows",
            ["007", "x"],
        ),
        ("select p * 2, p || '' from (select price p from rows)", ["3.0|1.5"]),
        ("select price * 2 as twice, twice * 2 from rows where twice > 2", ["3.0|6.0"]),
        ("select id, price from rows union all select id, -price from rows", ["1|1.5", "1|-1.5"]),
        ("select id from rows union all by name select 2 as n from rows", ["1|~", "~|2"]),
        ("select * exclude (tags, ship, lines) replace (id + 1 as id) from rows", ["2|1.5"]),
    ],
)
def test_nested_fields_and_subqueries(project, query, expected):
    assert (on_json(project, query, ORDER), reasons(project)) == (expected, [])


@pytest.mark.parametrize("items", ["*, n * 2 as n", "n * 2 as n, *", "* replace (n * 2 as n)"])
def test_a_computed_column_replaces_the_field_of_its_name(project, items):
    on_json(project, f"select {items} from rows", {"id": 1, "n": 4})
    assert project.csv("out.csv") == [{"id": "1", "n": "8"}]


def test_fields_that_pass_through_keep_their_spelling(project):
    text = "zip,amount,at\n00731,506.2,2025-06-01T10:00:00+02:00\n10001,166.89,2025-06-01\n"
    found = on_csv(
        project, 'select * from rows where zip > 1 and amount > 1 and year("at") > 1', text
    )
    assert found == [line.replace(",", "|") for line in text.splitlines()[1:]]


def test_one_long_fraction_does_not_overflow_later_products(project):
    noisy, plain = '{"a":0.30000000000000004}', '{"a":1999.99}'
    assert on_json(project, "select a * a from rows", noisy, plain)[1] == "3999960.0001"


def test_a_field_is_found_under_any_spelling(project):
    records = {"Order ID": 1}, {"order_id": 2}, {"ORDER_ID": 3}
    assert on_json(project, "select order_id + 1 from rows", *records) == ["2", "3", "4"]


def test_a_column_that_the_header_lacks_is_named(project):
    assert on_csv(project, "select prise * 2 from rows", "price\n1\n") == []
    assert "no column 'prise'" in reasons(project)[0]
    assert "price" in reasons(project)[0]


def test_a_row_that_fails_is_a_dead_letter_and_its_neighbours_pass(project):
    records = [{"a": 6, "b": b} for b in ("many", None, 0, 2, [1], 3)]
    assert on_json(project, "select a // b from rows", *records) == ["~", "3", "2"]
    letters = project.letters()
    assert [json.loads(letter.raw)["b"] for letter in letters] == ["many", 0, [1]]
    assert "'many' is not a number" in letters[0].reason
    assert "Division by zero" in letters[1].reason


def test_one_failing_row_in_a_hundred(project):
    records = [{"n": n} for n in range(3000)]
    found = on_json(project, "select n, 1 // (n % 100) from rows", *records)
    assert [int(line.split("|")[0]) for line in found] == [n for n in range(3000) if n % 100]
    assert len(project.letters()) == 30


def test_a_failing_item_holds_back_the_whole_record(project):
    records = {"id": 1, "l": [1, "x"]}, {"id": 2, "l": [2]}, {"id": 3, "l": 5}
    assert on_json(project, "select id, n * 2 from rows, unnest(l) u(n)", *records) == ["2|4"]
    assert len(project.letters()) == 2


def test_absent_fields_patch_nothing(project, mysql):
    mysql.run("CREATE TABLE t (id INT PRIMARY KEY, city TEXT, tel TEXT, zip TEXT, land TEXT)")
    project.write("lands.csv", "code,land\nFI,Finland\n")
    query = """select id, upper(city) city, phone as tel, ship.zip, land
        from rows left join lands using (code)"""
    project.flow(sql(query, lookups={"lands": "lands.csv"}), mysql.sink(key="id", mode="patch"))
    full = {"city": "Turku", "phone": "555", "ship": {"zip": "007"}, "code": "FI"}
    project.push({"id": 1, **full}, {"id": 2, **full}, {"id": 1, "phone": None, "ship": {}})
    project.push({"id": 2, "ship": {"zip": None}})
    assert mysql.run("SELECT * FROM t ORDER BY id") == [
        (1, "TURKU", None, "007", "Finland"),
        (2, "TURKU", "555", None, "Finland"),
    ]


def test_tombstones_pass_filters(project, mysql):
    project.flow(sql("select * from rows where n > 0"), mysql.sink(key="id", deletes=True))
    project.push({"id": 1, "n": 1}, {"id": 2, "n": 1}, Tombstone({"id": 1}), {"id": 3, "n": 0})
    assert mysql.run("SELECT id FROM t") == [(2,)]


def test_numbers_reach_mysql_exactly(project, mysql):
    mysql.run("CREATE TABLE t (id BIGINT UNSIGNED, total DECIMAL(30,2))")
    project.flow(sql("select id + 0 as id, price * 2 as total from rows"), mysql.sink())
    ids = 9007199254740993, 2**64 - 1, 2**64
    project.push(*(f'{{"id":{n},"price":98765432109876543.21}}' for n in ids))
    assert mysql.run("SELECT * FROM t") == [(n, Decimal("197530864219753086.42")) for n in ids[:2]]
    assert len(project.letters()) == 1


def test_declared_types_are_used(project):
    columns = {"p": "decimal(10,2)", "d": {"type": "date", "format": "%d/%m/%Y"}, "t": "time"}
    project.flow(sql("select p * 2, d + 1, hour(t), d || '' from rows"), OUT, columns=columns)
    project.push({"p": 1.5, "d": "01/06/2025", "t": "10:30:00"})
    assert written(project) == ["3.00|2025-06-02|10|2025-06-01"]


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        ("v::date", ["2025-06-01", "infinity", "-infinity"]),
        ("v::timestamptz", ["2025-06-01T00:00:00Z", "infinity", "-infinity"]),
        ("if(v = 'infinity', '24:00', null)::time", ["~", "24:00:00.000000", "~"]),
        ("[try_cast(v::text as double)]", ["[null]", '["Infinity"]', '["-Infinity"]']),
    ],
)
def test_endless_values_are_spelled_out(project, value, spelled):
    records = [{"v": each} for each in ("2025-06-01", "infinity", "-infinity")]
    query = f"select {value} as v from (select v || '' as v from rows)"
    assert on_json(project, query, *records) == spelled


def test_a_date_that_cannot_be_spelled_is_a_dead_letter(project):
    query = "select date '2025-01-01' + days::int as day from rows"
    assert on_json(project, query, {"days": 1}, {"days": 99_000_000}) == ["2025-01-02"]
    assert "date is out of range" in reasons(project)[0]
