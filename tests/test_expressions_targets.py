"""Awkward values come out of each target as the same text, by the word of the real thing."""

import json
import os
import random
import subprocess
from decimal import Decimal
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import pytest

from headrace.config.expressions import ExpressionError, template
from headrace.config.expressions.json import to_json_text
from headrace.config.expressions.path import to_path
from headrace.config.expressions.python import to_python
from headrace.config.expressions.shell import to_shell
from headrace.config.expressions.sql import bind_parameters, split_statements, to_duckdb, to_sql
from headrace.config.expressions.url import to_form, to_header, to_url

PARTS = [
    *"'\"`\\$;#%&?/{}()[]*~!<>|=+:@,. \t\n\r\x1a\xa0aé0🦊",
    *("--", "/*", "*/", "'''", '"""', "$(echo no)", "${HOME}", "\nEOF\n", "{{ 1 }}", "%2F", ":v"),
]


def awkward(seed, count=60):
    chance = random.Random(seed)
    made = ("".join(chance.choices(PARTS, k=chance.randint(1, 8))) for _ in range(count))
    return ["O'Brien; --", "", "\\", "EOF", *made]


def pieces(source, v=None, **variables):
    return template(source.replace("§", "{{ v }}")).pieces({"v": v, **variables})


def test_mysql_reads_values_back(db):
    query = "SELECT §, '§', \"<§>\", 'it''s \\' §' /* ' */, '{{ v | escapeChar('single') }}' -- '"
    with db.connect() as connection, connection.cursor() as cursor:
        for v in [*awkward(1, 200), "a\0b"]:
            cursor.execute(to_sql(pieces(query, v)))
            assert cursor.fetchall() == ((v, v, f"<{v}>", f"it's ' {v}", v),)
            (statement,) = split_statements(to_sql(pieces("SELECT §, :v;", v)))
            cursor.execute(bind_parameters(statement, {"v": v}))
            assert cursor.fetchall() == ((v, v),)


def test_mysql_takes_names_lists_and_numbers(db):
    script = """
        CREATE TABLE {{ t }} (`§` INT, c_{{ n }} TEXT);
        INSERT INTO {{ t }} (§, c_{{ n }}) VALUES (1, {{ t }}), (3, {{ no }});
        SELECT x.§ FROM {{ t }} x WHERE `§` IN ({{ ids }}) AND `§` IN ({{ ids | join(',') }})
        AND `§` NOT IN ({{ empty }}) AND 1-{{ minus }} = 2 AND EXTRACT(YEAR FROM {{ day }}) = 2024
        AND DATE {{ day }} BETWEEN {{ day }} AND {{ day }}
        ORDER BY § {{ way }} LIMIT {{ n }}
    """
    values = {"t": "t`; --'", "n": "2", "ids": [1, 3], "empty": [], "minus": -1, "no": None}
    sql = to_sql(pieces(script, "a` b", day="2024-02-29", way="desc", **values))
    assert db.run(sql) == [(3,), (1,)]


def test_a_routine_is_one_statement(db):
    script = """CREATE TABLE event (begin INT); -- a;
        CREATE PROCEDURE p() BEGIN IF 1 THEN INSERT event VALUES (CASE WHEN 1 THEN 7 END); END IF;
        CASE WHEN 1 THEN DO 1; END CASE; END; BEGIN; CALL p(); COMMIT;; /* ; */"""
    statements = split_statements(script)
    assert len(statements) == 5
    for statement in statements:
        db.run(statement)
    assert db.run("SELECT * FROM event") == [(7,)]


def test_a_column_spelled_like_a_keyword_starts_no_clause():
    assert to_sql(pieces("SELECT t.order, §", "a")) == "SELECT t.order, 'a'"


def test_duckdb_reads_values_back():
    query = """SELECT §, '\\§', E'\\'§', $$'$$ /* /* ' */ ' */, 1!={{ n }}, 1 AS "<§>" """
    with duckdb.connect(config={"threads": 1}) as connection:
        for v in awkward(2, 200):
            result = connection.execute(to_duckdb(pieces(query, v, n=-1)))
            assert result.fetchall() == [(v, f"\\{v}", f"'{v}", "'", True, 1)]
            assert result.description[-1][0] == f"<{v}>"


SHELL = r"""
show() { printf '%s\0' "$@"; } # it's §
show § a§b '<§>' "<§>" "$§" "${unset:-§}" '{{ v | escapeChar('shell') }}'
show "$(printf %s. § "§" '§')" "`printf %s. §`" "$(case a in a) printf %s. §;; esac)"
cat <<EOF; printf '\0'
it's "§" $((1 + {{ n }}))
EOF
cat <<-'EOF'; printf '\0'
\t$HOME `a` \§
\tEOF
show §
""".replace("\\t", "\t")


@pytest.mark.parametrize("shell", ["/bin/sh", "bash"])
def test_a_shell_reads_values_back(shell, tmp_path):
    for v in awkward(3):
        script, environment = to_shell(pieces(SHELL, v, n=2))
        done = subprocess.run(
            [shell, "-c", script], env=os.environ | environment, capture_output=True, cwd=tmp_path
        )
        assert done.stdout.decode().split("\0")[:-1] == [
            *(v, f"a{v}b", f"<{v}>", f"<{v}>", f"${v}", v, v, f"{v}." * 3, f"{v}.", f"{v}."),
            *(f'it\'s "{v}" 3\n', f"$HOME `a` \\{v}\n", v),
        ]


def test_bash_has_more_contexts():
    source = "printf '%s|' $'\\t§\\'' {1..{{ n }}}; cat <<< §; [[ {{ n }} -eq 2 ]] && echo same"
    script, environment = to_shell(pieces(source, "a' b", n=2))
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | environment)
    assert output == b"\ta' b'|1|2|a' b\nsame\n"


PYTHON = r'''
k = {"a": 1}  # it's §
found = [§, '§', "<§>", """§""", f"{k['a']:>{1}}{'#'}§", r'\d\'§', rf"\{k['a']}\§", b'§',
    '\0§', {{ [v, {'k': v}, null, true, v is null] }}, {{ [v] | toJson }}]
'''


def test_python_reads_values_back():
    for v in [*awkward(4, 300), "a\0b"]:
        names = {}
        exec(to_python(pieces(PYTHON, v)), names)
        assert names["found"] == [
            *(v, v, f"<{v}>", v, f"1#{v}", f"\\d\\'{v}", f"\\1\\{v}", v.encode(), f"\0{v}"),
            *([v, {"k": v}, None, True, False], [v]),
        ]


def test_a_json_parser_reads_values_back():
    source = '{"§": ["\\"§", §, {{ v | toJson }}, "{{ v | toJson }}", {{ n }}, {{ [v, null] }}]}'
    n = Decimal("98765432109876543.210")
    for v in awkward(5, 300):
        parsed = json.loads(to_json_text(pieces(source, v, n=n)), parse_float=Decimal)
        assert parsed == {v: [f'"{v}', v, v, json.dumps(v, ensure_ascii=False), n, [v, None]]}
    assert to_json_text(pieces("§\n", '{"a": 1}')) == '{"a": 1}\n'


def test_urllib_reads_values_back():
    for v in awkward(6, 300):
        source = "https://u:§@{{ h }}.example:{{ p }}/a§/b{{ v | urlencode }}?q=§&r=1#§"
        url = urlsplit(to_url(pieces(source, v, h="eu-1", p=8443)))
        assert (unquote(url.password), url.hostname, url.port) == (v, "eu-1.example", 8443)
        assert [*map(unquote, url.path.split("/"))] == ["", f"a{v}", f"b{v}"]
        assert parse_qsl(url.query, True) == [("q", v), ("r", "1")]
        for form in ("a=§&b={{ v | urlencode }}", "{{ {'a': v, 'b': v} }}"):
            assert parse_qsl(to_form(pieces(form, v)), True) == [("a", v), ("b", v)]


def test_a_value_may_start_a_url():
    assert to_url(pieces("§/{{ x }}", "http://h:1/a", x="b/c")) == "http://h:1/a/b%2Fc"


def test_a_secret_is_escaped_like_a_value(monkeypatch):
    monkeypatch.setenv("KEY", "a'b\"&c")
    key = "{{ secret('KEY') }}"
    assert to_sql(pieces(f"SELECT '{key}'")) == "SELECT 'a''b\"&c'"
    assert to_url(pieces(f"http://h/?k={key}")) == "http://h/?k=a%27b%22%26c"
    script, environment = to_shell(pieces(f"echo {key}"))
    assert "&c" not in script and [*environment.values()] == ["a'b\"&c"]


def test_the_authors_text_is_code():
    source = "{{ vars.verb }} 1 {{ v | raw }} {{ render(vars.where) }}"
    variables = {"verb": "SELECT", "where": "WHERE a = '{{ v }}'"}
    assert to_sql(pieces(source, "FROM t", vars=variables)) == "SELECT 1 FROM t WHERE a = 'FROM t'"


@pytest.mark.parametrize(
    ("target", "source", "v", "message"),
    [
        (to_sql, "§", "SELECT 1", r"\| raw"),
        (to_sql, "SELECT 1; §", "SELECT 1", r"\| raw"),
        (to_sql, "DELETE FROM t WHERE §", "1 = 0", r"\| raw"),
        (to_sql, "SELECT * FROM t WHERE a = 'x' §", "AND b", r"\| raw"),
        (to_sql, "DELETE FROM t WHERE a AND (§)", "1 = 0", r"\| raw"),
        (to_sql, "SELECT 1 /* § */", "a", "comment"),
        (to_sql, "SELECT 1--§", 1, "comment"),
        (to_sql, "SELECT 'a\\§'", "a", "backslash"),
        (to_sql, "SELECT '§", "a", "not closed"),
        (to_sql, "SELECT 1 LIMIT 1, §", "ten", "number"),
        (to_duckdb, "SELECT $$§$$", "a", "dollar"),
        (to_url, "http://§/a", "a/b", "host"),
        (to_url, "http://§/a", "a@b", "host"),
        (to_url, "http://§/a", "a:1", "host"),
        (to_url, "http://shop.example§/a", "x", "host"),
        (to_url, "http://h:§/a", "1@b", "port"),
        (to_url, "http://h/a/§/b", "..", r"\.\."),
        (to_url, "http://h/a/§§", ".", r"\.\."),
        (to_header, "Bearer §", "a\r\nb: c", "control"),
        (to_json_text, '"\\§"', "n", "backslash"),
        (to_shell, "cd a\n§\n", "ls", r"\| raw"),
        (to_shell, "echo $((§ + 1))", "a[1]", "whole number"),
        (to_shell, '[[ "§" -gt 1 ]]', "a[1]", "whole number"),
        (to_shell, "echo ${a:§}", "a[1]", "whole number"),
        (to_shell, "echo §", "a\0", "NUL"),
        pytest.param(to_shell, "echo §", "a" * 200_000, "as a file", id="long"),
        (to_python, "§", "print(1)", r"\| raw"),
        (to_python, "f'{ § }'", "a", "f-string"),
        (to_python, "'\\§'", "n", "backslash"),
        (to_path, "data/§", "../a", "file name"),
        (to_path, "data/§", "a/b", "file name"),
    ],
)
def test_what_cannot_stay_a_value_is_refused(target, source, v, message):
    with pytest.raises(ExpressionError, match=message):
        target(pieces(source, v))


def test_a_missing_parameter_is_named():
    with pytest.raises(ExpressionError, match=":nmae is missing; did you mean 'name'"):
        bind_parameters("SELECT ':a', @b:=1, :nmae", {"name": 1})
