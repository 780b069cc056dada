"""What the postgres sink stores in each type, and what it refuses to alter."""

import json
import random
from decimal import Decimal
from uuid import UUID

import pytest

UID = "0e984725-c51c-4bf4-9960-e1c80e27aba0"
TYPES = """
CREATE TYPE mood AS ENUM ('ok', 'sad');
CREATE DOMAIN price AS numeric(5,2) CHECK (VALUE > 0);
CREATE DOMAIN prices AS price[];
CREATE TYPE pair AS (a int, b text);
"""
# By type: JSON that is sent, and the text that the server then has.
STORED = {
    "smallint": {"-32768": "-32768", '"7"': "7"},
    "bigint": {"9007199254740993": "9007199254740993", "1e3": "1000"},
    "numeric": {"18446744073709551616": "18446744073709551616", "-0.00120": "-0.00120"},
    "numeric(20,2)": {"98765432109876543.21": "98765432109876543.21", "0": "0.00"},
    "numeric(5,-2)": {"1200": "1200"},
    "real": {"0.1": "0.1", "16777216": "1.6777216e+07"},
    "float8": {"0.30000000000000004": "0.30000000000000004", "1e300": "1e+300"},
    "boolean": {"true": "true", '"no"': "false"},
    "text": {'""': "", r'"\\N\t\\.\r\n🦊"': "\\N\t\\.\r\n🦊", '{"a":1}': '{"a":1}'},
    "varchar(3)": {'"é  "': "é  "},
    "char(3)": {'"a"': "a"},
    "bytea": {r'"a\u0000é"': r"\x6100c3a9", '""': r"\x"},
    "date": {'"2025-06-01"': "2025-06-01", '"0001-01-01"': "0001-01-01"},
    "time(3)": {'"23:59:59.999"': "23:59:59.999", '"9:30"': "09:30:00"},
    "timestamp": {'"2025-06-01T23:30:00.250-05:00"': "2025-06-02 04:30:00.25"},
    "timestamptz(0)": {'"1969-12-31 23:59:59"': "1969-12-31 23:59:59+00"},
    "uuid": {f'"{UID.upper()}"': UID},
    "json": {'{"a": 1, "a":1.50}': '{"a": 1, "a":1.50}'},
    "jsonb": {'{"b":1.50,"a":["x:y",1e2]}': '{"a": ["x:y", 100], "b": 1.50}', '"x"': '"x"'},
    "mood": {'"sad"': "sad"},
    "price": {"1.5": "1.50"},
}
ONLY_AS_TEXT = {
    "inet": {'"10.0.0.1/8"': "10.0.0.1/8"},
    "interval": {'"P1DT2.5S"': "1 day 00:00:02.5", '"90 seconds"': "00:01:30"},
    "interval day": {'"2 days"': "2 days"},
    "money": {"1234.5": "$1,234.50"},
    "pair": {'"(1,x)"': "(1,x)"},
    "int4range": {'"[1,5)"': "[1,5)"},
    "int[]": {
        "[[1, null],[3,4]]": "{{1,NULL},{3,4}}",
        "[]": "{}",
        '"{}"': "{}",
        '"{1, 2}"': "{1,2}",
    },
    "text[]": {
        r'["a,\"b\\","NULL",null,""]': r'{"a,\"b\\","NULL",NULL,""}',
        r'"{a b ,\"c,\",null}"': '{"a b","c,",NULL}',
    },
    "timestamp[]": {'["2025-06-01T10:00:00+02:00"]': '{"2025-06-01 08:00:00"}'},
    "jsonb[]": {'[{"a":1},[2]]': r'{"{\"a\": 1}",[2]}'},
    "bytea[]": {'["00ff",null]': r'{"\\x00ff",NULL}'},
    "prices": {"[1.5]": "{1.50}"},
}
# By type: JSON that is sent, and a piece of the reason.
REFUSED = {
    "smallint": {"32768": "out of range", "1.5": "decimal places"},
    "numeric(20,2)": {"1.005": "decimal places", '"MDk="': "not a number"},
    "numeric(5,-2)": {"1250": "rounded"},
    "real": {"16777217": "more digits", "1e-50": "more digits"},
    "float8": {"9007199254740993": "more digits"},
    "text": {r'"a\u0000"': "NUL"},
    "varchar(3)": {'"abc "': "too long"},
    "char(3)": {'"a "': "ends in a space"},
    "name": {f'"{"x" * 64}"': "too long"},
    "date": {'"2025-06-01T10:00:00"': "time of day", '"today"': "not a date"},
    "timestamptz(0)": {'"2025-06-01T10:00:00.5Z"': "finer seconds"},
    "timestamp": {'"2025-06-01T10:00:00.1234567"': "finer seconds"},
    "uuid": {'"x4"': "invalid input syntax"},
    "jsonb": {
        '{"o":{"a":1,"a":2}}': "comes twice",
        r'{"a":1,"a":"\u003a"}': "comes twice",
        r'{"a":"\u0000"}': "Unicode escape",
    },
    "mood": {'"OK"': "is not one of"},
    "price": {"-1": "check constraint", "1.001": "decimal places"},
    "inet": {'"10.0.0"': "invalid input syntax"},
    "interval": {"90": "no unit", '"PT0.1234567S"': "finer seconds"},
    "interval day": {'"2 days 3 hours"': "finer than", '"soon"': "invalid input syntax"},
    "money": {"1.005": "decimal places"},
    "tsrange": {'"[2025-06-01 10:00+02,)"': "time zone"},
    "int[]": {"[1.5]": "decimal", "7": "not a list", "[[1],2]": "array", "[[[[[[[1]]]]]]]": "6"},
    "bytea[]": {'["text"]': "hexadecimal"},
    "varchar(2)[]": {'["ab "]': "too long"},
    "prices": {"[1.005]": "decimal places", '"{1.005}"': "decimal places"},
}


def cases_in(project, postgres, by_type, **keys):
    """A column for each type, and a record for each case."""
    columns = {f"c{number}": kind for number, kind in enumerate(by_type)}
    declared = ", ".join(map(" ".join, columns.items()))
    postgres.run(f"{TYPES} CREATE TABLE t (id int PRIMARY KEY, {declared})")
    cases = [(name, *case) for name, kind in columns.items() for case in by_type[kind].items()]
    project.flow(postgres.sink(**keys))
    return cases, [f'{{"id":{n},"{name}":{sent}}}' for n, (name, sent, _) in enumerate(cases)]


@pytest.mark.parametrize("keys", [{}, {"key": "id"}], ids=["copied", "staged"])
@pytest.mark.parametrize("by_type", [STORED, STORED | ONLY_AS_TEXT], ids=["binary", "text"])
def test_every_type_keeps_its_values(project, postgres, by_type, keys):
    odd = "TimeZone = 'Asia/Tokyo'", "DateStyle = 'SQL, DMY'", "standard_conforming_strings = off"
    cases, records = cases_in(project, postgres, by_type, **keys)
    postgres.run(";".join(f"ALTER DATABASE {postgres.name} SET {each}" for each in odd))
    project.push(*records)
    postgres.run(f"ALTER DATABASE {postgres.name} RESET ALL")
    assert project.letters() == []
    each = (f"(SELECT {name}::text FROM t WHERE id = {n})" for n, (name, _, _) in enumerate(cases))
    assert list(postgres.run(f"SELECT {', '.join(each)}")[0]) == [text for _, _, text in cases]


@pytest.mark.parametrize("keys", [{}, {"key": "id"}], ids=["copied", "staged"])
def test_a_value_that_the_server_would_alter_is_a_dead_letter(project, postgres, keys):
    cases, records = cases_in(project, postgres, REFUSED, **keys)
    project.push(*records, {"id": -1})
    assert postgres.run("SELECT id FROM t") == [(-1,)]
    letters = {letter.position: letter for letter in project.letters()}
    for number, (name, sent, reason) in enumerate(cases):
        assert reason in letters[number].reason, sent
        assert letters[number].field in (name, None), sent
    assert sum(letter.field is None for letter in letters.values()) <= 2  # the server names none


@pytest.mark.parametrize("seed", range(2))
def test_binary_copy_gives_what_the_server_reads_from_text(project, postgres, seed):
    chance = random.Random(seed)

    def digits(most):
        return "".join(chance.choices("00123456789", k=chance.randint(1, most)))

    def moment():
        day = f"{chance.randint(1, 9999):04}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        return f"{day} {chance.randint(0, 23):02}:59:07.{digits(6)}"

    makers = {
        "numeric": lambda: f"{chance.choice('- ').strip()}{int(digits(30))}.{digits(30)}",
        "int4": lambda: str(chance.randint(-(2**31), 2**31 - 1)),
        "int8": lambda: str(chance.randint(-(2**63), 2**63 - 1)),
        "float4": lambda: f"{digits(5)}e{chance.randint(-30, 30)}",
        "float8": lambda: repr(chance.uniform(-1, 1) * 10 ** chance.randint(-300, 300)),
        "timestamptz": moment,
        "date": lambda: moment()[:10],
        "time": lambda: moment()[11:],
        "uuid": lambda: str(UUID(int=chance.getrandbits(128))),
        "bytea": lambda: digits(9),
    }
    columns = ", ".join(f'"{kind}" {kind}' for kind in makers)
    postgres.run(f"CREATE TABLE t (id int, {columns}); CREATE TABLE read (LIKE t)")
    records = [
        {"id": str(n)}
        | {k: make() if chance.random() < 0.9 else None for k, make in makers.items()}
        for n in range(500)
    ]
    postgres.run(
        "INSERT INTO read SELECT * FROM json_populate_recordset(NULL::t, %s)", json.dumps(records)
    )
    project.flow(postgres.sink())
    project.push(*records, cuts=[1, 7])
    as_text = "SELECT x::text FROM {} x ORDER BY id"
    assert postgres.run(as_text.format("t")) == postgres.run(as_text.format("read"))


def test_a_created_table_gains_and_widens_columns(project, postgres):
    project.flow(postgres.sink("Sales.Orders", key="id"), columns={"doc": "json", "u": "ubigint"})
    first = '{"id":1,"n":1,"f":2.50,"b":true,"late":null,"order":"2025-06-01","doc":[1],"u":1}'
    project.push(first, '{"id":2,"n":18446744073709551615,"f":1.125,"late":7}', cuts=[1])
    kinds = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attnum > 0 AND "
    kinds += """attrelid = '"Sales"."Orders"'::regclass ORDER BY attnum"""
    assert [kind for (kind,) in postgres.run(kinds)] == [
        *("bigint", "numeric(20,0)", "numeric(23,3)", "boolean", "bigint", "date", "jsonb"),
        "numeric(20,0)",
    ]
    project.push(
        {"id": "zx9", "f": "x", "b": "x", "order": "x"}, {"id": "ZX9"}, {"id": 3, "xmin": 1}
    )
    one, two, *others = postgres.records("Sales.Orders")
    assert (one["f"], one["b"], one["order"], two["f"]) == ("2.5", "true", "2025-06-01", "1.125")
    assert two["n"] == Decimal(2**64 - 1)
    assert [row["id"] for row in others] == ["ZX9", "zx9"]
    assert [letter.field for letter in project.letters()] == ["xmin"]


def test_a_column_that_a_person_has_retyped_or_built_on_is_left_alone(project, postgres):
    project.flow(postgres.sink())
    project.push({"a": 1, "b": 1, "c": 1})
    postgres.run("ALTER TABLE t ALTER a TYPE int; CREATE VIEW v AS SELECT b FROM t")
    postgres.run("CREATE INDEX ON t (c)")
    project.push({"a": "x"}, {"b": "x"}, {"c": "x"})
    assert [letter.field for letter in project.letters()] == ["a", "b"]
    assert postgres.run("SELECT * FROM t ORDER BY c") == [(1, 1, "1"), (None, None, "x")]


def test_a_table_is_copied_to_another_without_a_change(project, postgres):
    _, records = cases_in(project, postgres, STORED | ONLY_AS_TEXT)
    project.push(*records)
    postgres.run("CREATE TABLE twin (LIKE t)")
    source = {"type": "postgres", "connection": postgres.url, "query": "TABLE t"}
    project.flow(source, postgres.sink("twin", id="out"), id="copy", triggers=[])
    assert not project.run("copy").problems
    as_text = "SELECT x::text FROM {} x ORDER BY id"
    assert postgres.run(as_text.format("twin")) == postgres.run(as_text.format("t"))


@pytest.mark.parametrize(
    ("digits", "places"), [(15, 0), (10, 4), (6, 8), (2, 12), (11, 4), (20, 9)]
)
def test_a_number_keeps_its_digits_and_places(project, postgres, digits, places):
    chance = random.Random(digits)

    def number():
        whole = chance.randrange(1, 10 ** chance.randint(1, digits))
        fraction = "".join(chance.choices("0019", k=chance.randint(0, places)))
        if fraction.strip("0") and chance.random() < 0.2:
            whole = 0
        return f"{chance.choice(['', '-'])}{whole}.{fraction}".rstrip(".")

    numbers = ["0", f"-{'9' * digits}.{'9' * places}".rstrip("."), *(number() for _ in range(300))]
    postgres.run("CREATE TABLE t (id int, v numeric)")
    project.flow(postgres.sink())
    project.push(*(f'{{"id":{n},"v":{each}}}' for n, each in enumerate(numbers)))
    assert [text for (text,) in postgres.run("SELECT v::text FROM t ORDER BY id")] == numbers
