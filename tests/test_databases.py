"""What the sources, tasks and triggers of the three databases share."""

import json
import random

import pytest

from duckdb_file import DuckDbFile
from harness import eventually
from headrace.config.errors import Halt
from headrace.config.expressions import ExpressionError, template
from headrace.config.expressions.sql import split_statements, to_sql
from headrace.config.expressions.sql_tokens import DUCKDB, POSTGRES

OUT = {"type": "csv", "path": "out.csv"}
SHARDS = [
    *("'", "''", '"', "`", "\\", "\\'", "\\\\", "$$", "$x$", "$€$", "--", "/*", "*/", ";", "#"),
    *("\n", "\r", "\xa0", "\u2003", ":p", "::", "E'", "U&'", "\\0041", "%s", "$1", "?", "🦊", "a"),
]


@pytest.fixture(params=["mysql", "postgres", "duckdb"])
def database(request, project):
    if request.param == "duckdb":
        found = DuckDbFile(project.root / "shop.duckdb")
    else:
        found = request.getfixturevalue(request.param)
    found.kind = request.param
    return found


def source(database, query, **keys):
    return {"type": database.kind, "connection": database.url, "query": query, **keys}


def test_hostile_text_stays_a_value_in_every_place(project, database):
    chance = random.Random(6)
    texts = SHARDS + ["".join(chance.choices(SHARDS, k=6)) for _ in range(60)]
    places = ["{{ v }}", "'{{ v }}'", "/* ' */ {{ v }} -- ' :none\n"]
    if database.kind != "mysql":
        places += [
            "E'{{ v }}'",
            "E'' -- '\n'{{ v }}'",
            "{{ v }}::text",
            "left($x$ ' $$ :none; $x$, 0) || {{ v }}",
            "left('\\', 0) || '{{ v }}'",
            "left(E'\\'', 0) || '{{ v }}'",
            "/* /* */ ' :none; */ '{{ v }}'",
        ]
    listed = ", ".join(f"{place} AS c{n}" for n, place in enumerate([*places, ":p"]))
    project.tasks(
        {
            "type": f"{database.kind}Queries",
            "connection": database.url,
            "fetchType": "FETCH_ONE",
            "sql": f"{{% for v in inputs.texts %}}SELECT {listed};{{% endfor %}}",
            "parameters": {"p": "".join(SHARDS)},
        },
        inputs=[{"id": "texts", "type": "JSON"}],
    )
    run = project.execute(texts=json.dumps(texts))
    assert run.state == "SUCCESS", run.log
    found = [list(each["row"].values()) for each in run.outputs["t1"]["outputs"]]
    assert found == [[text] * len(places) + ["".join(SHARDS)] for text in texts]


def test_numbers_and_lists_keep_their_meaning(project, database):
    places = {
        "3-{{ vars.n | number }}": 8,
        "1 IN :none": False,
        "1 NOT IN (:none)": True,
        "2 IN (:numbers)": True,
        "'x' NOT IN :list": False,
    }
    if database.kind != "mysql":
        places |= {":n::text": "-5", "(ARRAY[7, 8])[1:1] = ARRAY[7]": True}
    if database.kind == "postgres":
        places |= {"'a\"\\,' = ANY(:list)": True, "INTERVAL :span = '24h'": True}
    sql = f"SELECT {', '.join(f'{place} AS c{n}' for n, place in enumerate(places))}"
    task = {"type": f"{database.kind}Query", "connection": database.url, "fetchType": "FETCH_ONE"}
    parameters = {"n": -5, "numbers": [1, 2], "span": "1 day", "none": [], "list": ["x", 'a"\\,']}
    project.tasks(task | {"sql": sql, "parameters": parameters}, variables={"n": "-5"})
    run = project.execute()
    assert run.state == "SUCCESS", run.log
    assert list(run.outputs["t1"]["row"].values()) == list(places.values())


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *((each, "SELECT $$ {{ v }} $$") for each in (POSTGRES, DUCKDB)),
        (POSTGRES, "SELECT $€$ {{ v }} $€$"),
        (POSTGRES, "SELECT $open$ {{ v }}"),
        (POSTGRES, "SELECT 1 /* /* */ {{ v }} */"),
        (POSTGRES, "SELECT E'a' -- {{ v }}\n'b'"),
        (POSTGRES, "SELECT U&'{{ v }}'"),
        *((POSTGRES, f"SELECT E'\\{start}{{{{ v }}}}'") for start in ("", "x", "u00", "1")),
        (POSTGRES, "DO LANGUAGE plpgsql 'BEGIN PERFORM {{ v }}; END'"),
        (POSTGRES, "CREATE FUNCTION f() RETURNS int AS 'SELECT {{ v }}' LANGUAGE sql"),
        (POSTGRES, "COPY t TO PROGRAM {{ v }}"),
        (DUCKDB, "FROM query('SELECT {{ v }}')"),
    ],
)
def test_a_value_is_refused_where_it_could_not_stay_one(dialect, sql):
    with pytest.raises(ExpressionError):
        to_sql(template(sql).pieces({"v": "1"}), dialect=dialect)


def test_a_postgres_script_splits_only_between_statements():
    statements = [
        "CREATE FUNCTION f() RETURNS int AS $$ BEGIN RETURN 1; END $$ LANGUAGE plpgsql",
        "CREATE FUNCTION g() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
        "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)",
        "CREATE TRIGGER x AFTER INSERT ON t EXECUTE FUNCTION f()",
        "BEGIN",
        "SELECT '\\', E'\\';', 1 # 2 /* /* */ ; */",
        "END",
    ]
    assert split_statements(";\n".join(statements), POSTGRES) == statements


def test_a_cursor_takes_each_row_once_through_ties(project, database):
    database.run("CREATE TABLE t (changed TIMESTAMP, note VARCHAR(9))")
    project.flow(source(database, "SELECT * FROM t;", cursor="changed"), OUT, triggers=[])
    for second, notes in [(1, "ab"), (1, "ac"), (1, ""), (2, "a"), (2, "a")]:
        for note in notes:
            database.run(f"INSERT INTO t VALUES ('2025-06-01 10:00:0{second}', '{note}')")
        project.run()
    assert [row["note"] for row in project.csv("out.csv")] == [*"abacaa"]


def test_a_wrong_value_is_a_dead_letter_and_a_wrong_query_stops_the_flow(project, database):
    database.run("CREATE TABLE t (d DATE); INSERT INTO t VALUES ('2025-06-01')")
    project.flow(source(database, "SELECT * FROM t WHERE d = DATE {{ trigger.day }}"), OUT)
    project.push({"day": "2025-06-01"}, {"day": "soon"})
    assert project.csv("out.csv") == [{"d": "2025-06-01"}]
    assert [letter.position for letter in project.letters()] == [1]
    project.flow(source(database, "SELECT nothing_here FROM t WHERE d = {{ trigger.day }}"), OUT)
    with pytest.raises(Halt, match="nothing_here"):
        project.push({"day": "2025-06-01"})


def test_a_poll_gives_its_rows_to_one_run(project, database):
    database.run("CREATE TABLE t (n INT, seen BOOLEAN); INSERT INTO t VALUES (1, false), (2, true)")
    poll = {
        "type": f"{database.kind}Query",
        "connection": database.url,
        "sql": "SELECT n FROM t WHERE NOT seen",
        "afterSQL": "UPDATE t SET seen = true WHERE NOT seen",
    }
    project.tasks({"type": "return", "format": "{{ trigger.rows }}"}, triggers=[poll])
    service = project.serve()
    eventually(lambda: project.runs(None, "SUCCESS"))
    assert service.stop() == 0
    assert database.run("SELECT COUNT(*) FROM t WHERE seen") == [(2,)]
    (run,) = project.runs()
    assert project.execution(run.id).outputs["t1"] == {"value": '[{"n":1}]'}


def test_a_lookup_in_a_task_is_quoted_for_its_own_database(project, database):
    database.run("CREATE TABLE t (n INT)")
    project.write("headrace.yaml", json.dumps({"connections": {"shop": database.url}}))
    project.write("in.csv", "n\n1\n")
    lookup = {"connection": "shop", "query": "SELECT '{{ inputs.text }}' AS said"}
    join = {"type": "sql", "query": "SELECT said FROM rows, words", "lookups": {"words": lookup}}
    stages = [{"type": "file", "path": "in.csv"}, join, OUT]
    project.tasks({"type": "pipeline", "stages": stages}, inputs=[{"id": "text"}])
    run = project.execute(text="a\\' OR \\")
    assert project.csv("out.csv") == [{"said": "a\\' OR \\"}], run.log
