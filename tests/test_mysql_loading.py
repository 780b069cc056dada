"""LOAD DATA LOCAL, where the server would alter a value and not warn."""

import asyncio

import pytest

from headrace.config.errors import HeadraceError
from headrace.config.jdbc import Server
from headrace.connections.databases.script import Statement
from headrace.connections.mysql.loading import load
from headrace.connections.mysql.session import JdbcSession

QUOTED = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' "
KEPT_AND_ALTERED = {
    "INT": (["1", "-7", "2.0", "1.5e1", "007", r"\N"], ["1.5", "15e-1", "1e-40", "", "x.y"]),
    "INT NOT NULL": (["0"], [r"\N"]),
    "BIGINT UNSIGNED": (["18446744073709551615"], ["9007199254740993.5", "-0.1"]),
    "INT AUTO_INCREMENT KEY": (["10", r"\N"], ["0", ""]),
    "DECIMAL(5,2)": (["1.50", "1.500"], ["1.505", "1e-40"]),
    "REAL": (
        ["166.89", "0.30000000000000004", "-1.5E-7", "1e300", "1.50000000000000000000"],
        ["9007199254740993", "0.1234567890123456789", "1e-400"],
    ),
    "FLOAT": (
        ["166.89", "1.2345678", "16777216", "0.0000000", "1e-10"],
        ["16777217", "1234567.89", "1e-50"],
    ),
    "DOUBLE(8,2)": (["166.89", "1.100"], ["1.005"]),
    "DATETIME": (
        ["2024-01-02 03:04:05.000", "2024-01-02", "20240102030405"],
        ["2024-01-02 03:04:05.6", "2024-01-02 03:04:05+05:45", "31.12.24", "20240102030405.5"],
    ),
    "DATETIME(3)": (["2024-01-02T03:04:05.678"], ["2024-01-02 03:04:05.6789"]),
    "DATETIME(6)": (["2024-01-02 03:04:05.123456"], ["2024-01-02 03:04:05.1234567"]),
    "TIMESTAMP NOT NULL": (["2024-01-02 03:04:05"], [r"\N", "", "2024-01-02 03:04:05.5"]),
    "DATE": (["2024-01-02", "2024-01-02 00:00:00"], ["2024-01-02 03:04:05", "01/02/03", "240102"]),
    "TIME": (["03:04:05", "-100:00:00.0"], ["03:04:05.5", "2024-01-02 03:04:05", "", "-"]),
    "YEAR": (["2024", "0000"], ["24", "0", "2024.5"]),
    "ENUM('a','b','7')": (["a", "7"], ["2", "c"]),
    "SET('a','b')": (["a,b", ""], ["3"]),
    "BIT(8)": (["\x01"], ["1"]),
    "CHAR(3)": (["a b", ""], ["a ", "abc  "]),
    "VARCHAR(3)": (["a  "], ["abc  "]),
    "BINARY(3)": (["abc"], ["a"]),
}


@pytest.fixture
def send(db, tmp_path):
    """Loads a text into `t`, and gives the error if there is one."""

    async def run(sql, login):
        url = f"jdbc:mysql://127.0.0.1:{db.server.port}/{db.name}?user=%s&password=%s" % login
        async with JdbcSession.opened(Server.of(url), read_only=False) as session:
            await load(session, Statement(sql, session.dialect), tmp_path / "in")

    def send(content, clauses="", kind="DATA", duplicates="", login=("admin", db.server.password)):
        (tmp_path / "in").write_text(content)
        sql = f"LOAD {kind} LOCAL INFILE 'in' {duplicates} INTO TABLE t {clauses}"
        try:
            asyncio.run(run(sql, login))
        except HeadraceError as error:
            return str(error)
        return None

    return send


@pytest.mark.parametrize("sql_type", KEPT_AND_ALTERED)
def test_a_value_is_loaded_only_if_its_column_keeps_it(db, send, sql_type):
    kept, altered = KEPT_AND_ALTERED[sql_type]
    db.run(f"CREATE TABLE t (n INT, c {sql_type})")
    errors = {value: send(f"1\t{kept[0]}\n2\t{value}\n") for value in altered}
    assert [value for value, error in errors.items() if not error] == []
    assert db.count() == 0
    assert send("".join(f"1\t{value}\n" for value in kept)) is None
    assert db.count() == len(kept)


@pytest.mark.parametrize(
    "clauses",
    [
        "",
        "CHARACTER SET binary ()",
        "CHARACTER SET latin1 (t.`A b`, s) -- a note",
        "(`a b`, @s) SET s = IF(`a b` IN (1, 2), @s, 'too early')",
        "(@a, s) SET `a b` := NULLIF(@a, '')",
    ],
)
def test_the_statements_own_columns_and_assignments_are_checked(db, send, clauses):
    db.run("CREATE TABLE t (`a b` INT, hidden INT INVISIBLE DEFAULT 7, s CHAR(9))")
    assert "'1.5' was rounded in the column a b, int" in send("1.5\tx\n2\ty\n", clauses)
    assert send("1\tx\n", clauses) is None
    assert db.run("SELECT `a b`, hidden, s FROM t") == [(1, 7, "x")]


def test_rounding_can_be_asked_for(db, send):
    db.run("CREATE TABLE t (n INT)")
    assert send("1.6\n", "(@n) SET n = ROUND(@n)") is None
    assert db.run("SELECT n FROM t") == [(2,)]


def test_xml_is_checked(db, send):
    db.run("CREATE TABLE t (n INT, m INT)")
    assert "'1.5' was rounded" in send('<row n="1.5" m="1"/>', kind="XML")
    assert send('<row m="2" n="1"/><row n="3"/>', kind="XML") is None
    assert db.run("SELECT * FROM t") == [(1, 2), (3, None)]


def test_the_right_to_insert_is_enough(db, send):
    user = db.name[-30:]
    db.run(f"CREATE TABLE t (n INT); CREATE USER {user} IDENTIFIED BY 'secret'")
    try:
        db.run(f"GRANT INSERT ON t TO {user}")
        assert send("1\n", login=(user, "secret")) is None
        assert "was rounded" in send("1.5\n", login=(user, "secret"))
    finally:
        db.run(f"DROP USER {user}")


def test_a_quote_does_not_swallow_rows(db, send):
    db.run("CREATE TABLE t (n INT, s TEXT)")
    for rest in ("3,c\n", '3,"c"\n'):
        assert "line 2 of the file opens a quote" in send(f'1,a\n2,"b\n{rest}', QUOTED)
    assert send('1,"a\n""b"",c"\n2,5" nail\n3,"a "b" c"', QUOTED) is None
    assert db.run("SELECT s FROM t") == [('a\n"b",c',), ('5" nail',), ('a "b" c',)]


def test_a_backslash_is_not_dropped_unless_it_is_stated_to_escape(db, send):
    db.run("CREATE TABLE t (s TEXT)")
    assert "line 2 of the file has a backslash" in send("a\\tb\nC:\\data\n")
    assert send("C:\\data\n", "FIELDS ESCAPED BY ''") is None
    assert send("C:\\data\n", r"FIELDS ESCAPED BY '\\'") is None
    assert db.run("SELECT s FROM t") == [("C:\\data",), ("C:data",)]


def test_a_table_that_cannot_roll_back_is_refused(db, send):
    db.run("CREATE TABLE t (n INT) ENGINE=MyISAM")
    assert "t is a MyISAM table" in send("1\n")
    assert db.count() == 0


@pytest.mark.parametrize("duplicates", ["", "IGNORE", "REPLACE"])
def test_a_view_is_checked_whatever_becomes_of_duplicates(db, send, duplicates):
    db.run("CREATE TABLE base (n INT KEY); CREATE VIEW t AS SELECT * FROM base")
    assert "'1.5' was rounded" in send("1\n1.5\n2.5\n", duplicates=duplicates)
    assert send("7\n", duplicates=duplicates) is None
    assert db.run("SELECT n FROM t") == [(7,)]


def test_a_field_for_a_generated_column_is_refused(db, send):
    db.run("CREATE TABLE t (n INT, g INT AS (n + 1), at DATETIME DEFAULT NOW())")
    assert "g, a generated column" in send("1\t9\t2024-01-02\n")
    assert send("1\t9\t2024-01-02\n", "(n, @unused, at)") is None


def test_json_keeps_its_keys_and_long_numbers(db, send):
    db.run("CREATE TABLE t (j JSON)")
    for document in ('{"a":1,"a":2}', "[1, 0.12345678901234567890123]", f"[{'9' * 25}]"):
        assert bool(send(document + "\n")) != db.is_mariadb  # which stores the text
    long = "1234567890123456789"
    for count in (1, 5_500, 50_000):
        many = "12345678901234567," * count
        assert send(f'{{"é:": [{long}, "{long * 2}", {many}1e2]}}\n') is None
