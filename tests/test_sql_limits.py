"""What SQL may not do: look across an endless stream, or reach outside."""

import socket

import duckdb
import pytest

from headrace.config.errors import Invalid
from headrace.connections.duckdb.database import connect
from headrace.service.project import Project
from test_sql import OUT, on_json, sql, written


def refusal(project, *stages):
    project.flow(*stages)
    with pytest.raises(Invalid) as caught:
        Project(project.root).find("flow")
    return str(caught.value)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select a, count(*) from rows group by a", "GROUP BY"),
        ("select a from rows group by all", "GROUP BY"),
        ("select sum(a) from rows", "sum()"),
        ("select json_group_array(a) from rows", "json_group_array()"),
        ("select distinct a from rows", "DISTINCT"),
        ("select distinct on (a) * from rows", "DISTINCT"),
        ("select * from rows order by a", "ORDER BY"),
        ("select * from rows limit 5", "LIMIT"),
        ("select * from rows offset 5", "LIMIT"),
        ("select lag(a) over () from rows", "lag()"),
        ("select * from rows qualify row_number() over () = 1", "QUALIFY"),
        ("select * from rows using sample 10%", "sample"),
        ("select * from (select * from rows limit 1)", "LIMIT"),
        ("with x as (select max(a) from rows) select * from x", "max()"),
        ("select * from rows where a = (select max(a) from rows)", "subquery"),
        ("select * from rows x join rows y using (a)", "itself"),
        ("select * from rows full join range(3) r(a) using (a)", "keeps rows"),
        ("select * from rows positional join range(3)", "keeps rows"),
        ("select a from rows union select b from rows", "UNION"),
        ("select a from rows except select b from rows", "EXCEPT"),
        ("select a from rows union all select 1", "does not read"),
        ("select to_json(rows) from rows", "does not name"),
        ("select to_json(r) from rows r", "does not name"),
        ("select concat(*columns(*)) from rows", "does not name"),
        ("select #1 from rows", "does not name"),
        ("select x from rows r(x)", "position"),
    ],
)
def test_a_stream_refuses_what_depends_on_batch_ends(project, query, reason):
    message = refusal(project, sql(query), OUT)
    assert reason in message
    assert "never ends" in message


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select * from rows, read_csv('other.csv')", "not allowed"),
        ("select * from rows, 'other.csv'", "no table"),
        ("select (select content from read_text('other.csv')) from rows", "not allowed"),
        ("select * from rows, query('select 1')", "not allowed"),
        ("select * from rows, duckdb_settings()", "not allowed"),
        ("select * from rows, information_schema.tables", "no table"),
        ("select * from rows; select * from rows", "one SELECT"),
        ("set enable_external_access = true", "one SELECT"),
        ("copy rows to 'other.csv'", "one SELECT"),
        ("attach 'other.db'", "one SELECT"),
        ("load httpfs", "one SELECT"),
        ("describe select * from rows", "one SELECT"),
        ("from (select r.*, n * 2 as n from rows r, range(1))", "REPLACE"),
        ("select ? from rows", "parameters"),
        ("select uper(a) from rows", "upper"),
        ("select * form rows", "syntax error"),
    ],
)
def test_only_one_select_on_known_tables_is_accepted(project, query, reason):
    assert reason in refusal(project, sql(query), OUT)


@pytest.mark.parametrize(
    "statement",
    [
        "from read_csv('{folder}/other.csv')",
        "copy (select 1) to '{folder}/new.csv'",
        "attach '{folder}/new.db'",
        "load '{folder}/other.duckdb_extension'",
        "set enable_external_access = true",
        "set memory_limit = '9GB'",
    ],
)
def test_the_database_itself_is_locked(tmp_path, statement):
    (tmp_path / "other.csv").write_text("a\n1\n")
    with connect() as connection, pytest.raises(duckdb.Error, match=r"disabled|locked"):
        connection.execute(statement.format(folder=tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["other.csv"]


def test_a_url_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server, connect() as connection:
        with pytest.raises(duckdb.Error):
            connection.execute(f"from read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_text_in_a_record_stays_text(project):
    record = {"a": "'); drop table rows; --", 'b" from x; --': 1, "__record": 5}
    on_json(project, "select *, a || '' as c from rows", record)
    assert written(project) == [f"{record['a']}|1|5|{record['a']}"]


def test_a_key_that_deletes_use_cannot_be_computed(project, mysql):
    sink = mysql.sink(key="id", deletes=True)
    assert "cannot be computed" in refusal(project, sql("select id + 1 as id from rows"), sink)
