"""Mistakes in flows and settings get a file, a line and a cause, and never show a secret."""

import base64
import json

import pytest

from headrace.config import secrets
from headrace.config.document import Document
from headrace.service.cli import execute
from headrace.service.project import Project

PASSWORD = "hunter2hunter2"
HEAD = "id: flow\ntriggers:\n  - {type: webhook, public: true}\npipeline:\n"
SINK = "  - {type: csv, path: out.csv}\n"


def stage(text):
    """A flow with this stage on line 5."""
    return f"{HEAD}  - {text}\n{SINK}"


def trigger(text):
    """A flow with this trigger on line 3."""
    return f"id: flow\ntriggers:\n  - {text}\npipeline:\n{SINK}"


def tasks(*lines, rest=""):
    """A flow with these tasks from line 3 on."""
    return "id: flow\ntasks:\n" + "".join(f"  - {line}\n" for line in lines) + rest


def says(text, id="a"):
    return f'{{id: {id}, type: return, format: "{text}"}}'


def dag(*entries):
    """A flow with these entries of a dag from line 6 on."""
    return tasks("id: d\n    type: dag\n    tasks:" + "".join(f"\n      - {e}" for e in entries))


def inputs(*entries):
    """A flow with these inputs from line 5 on."""
    return tasks(says("x"), rest="inputs:\n" + "".join(f"  - {each}\n" for each in entries))


def default(values, key="pluginDefaults", forced="false"):
    """A flow with this default on line 8."""
    return tasks(
        "{id: a, type: io.kestra.plugin.core.log.Log, message: x}",
        rest=f"{key}:\n  - type: io.kestra.plugin.core\n    forced: {forced}\n"
        f"    values:\n      {values}",
    )


def table(connection):
    return stage(f"{{type: mysql, table: t, connection: {connection}}}")


def bomb(item):
    levels = [f"a{n + 1}: &a{n + 1} {item.replace('*', f'*a{n}')}" for n in range(40)]
    return "\n".join(["a0: &a0 {x: 1}", *levels])


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    """Otherwise one test's password would be masked in the next, whatever the code did."""
    monkeypatch.setattr(secrets, "_known", set())


@pytest.fixture
def check(project, capsys):
    def check(*words):
        status = execute(["check", "-C", str(project.root), *map(str, words)])
        return status, "".join(capsys.readouterr())

    return check


MISTAKES = {
    "unknown key": (HEAD + SINK + "descripton: x", 6, "did you mean 'description'?"),
    "unknown key in a stage": (stage("type: csv\n    pth: x"), 6, "did you mean 'path'?"),
    "snake case": (trigger("{type: file, path: x, move_to: y}"), 3, "did you mean 'moveTo'?"),
    "unknown key in a branch": (
        stage("type: route\n    branches:\n      - pipeline:\n          - {type: csv, pat: x}"),
        8,
        "did you mean 'path'?",
    ),
    "another tool's word": (trigger("{type: file, path: x, delimiter: ;}"), 3, "'separator'?"),
    "another word in a rotation": (stage("{type: csv, path: x, rotate: {time: 1h}}"), 5, "'every'"),
    "text for keys": (stage("{type: csv, path: x, rotate: 1h}"), 5, "keys are rows, size, every"),
    "folder for a file": (stage("{type: csv, path: out/}"), 5, "this is a folder"),
    "bare header": (trigger("{type: webhook, key: abcd, metadata: {e: X}}"), 3, "e: expected head"),
    "unknown type": (stage("{type: msql}"), 5, "did you mean 'mysql'?"),
    "no type": (stage("{path: x}"), 5, "a stage needs a 'type'"),
    "stage that is text": (stage("csv"), 5, "a stage needs a 'type'"),
    "missing key": (stage("{type: csv}"), 5, "'path' is required"),
    "missing id": (HEAD.removeprefix("id: flow\n") + SINK, 1, "'id' is required"),
    "bad id": (HEAD.replace("flow", "my flow") + SINK, 1, "id: expected a name of letters"),
    "mapping for a list": (HEAD + "  type: csv\n  path: x", 4, "pipeline: expected a list"),
    "empty pipeline": (HEAD + "  []", 4, "pipeline: expected at least one item"),
    "list for text": (stage("{type: sql, query: [a]}"), 5, "query: expected text"),
    "text for a boolean": (stage("{type: csv, path: x, header: maybe}"), 5, "true or false"),
    "bad choice": (stage("{type: csv, path: x, mode: add}"), 5, "mode: expected 'append'"),
    "bad duration": (trigger("{type: file, path: x, settle: soon}"), 3, "such as 500ms"),
    "boolean for a duration": (trigger("{type: file, path: x, settle: true}"), 3, "such as"),
    "month for a minute": (trigger("{type: file, path: x, settle: P1M}"), 3, "such as"),
    "negative duration": (trigger("{type: file, path: x, settle: -1}"), 3, "such as"),
    "bad size": (trigger("{type: webhook, key: abcd, maxBodySize: 1 ton}"), 3, "such as 64MB"),
    "endless file name": (stage(f"{{type: csv, path: {'x' * 300}}}"), 5, "no file can have"),
    "endless repeat": (
        trigger('{type: kafka, connection: "kafka://127.0.0.1", pattern: "a{99999999999}"}'),
        3,
        "too large",
    ),
    "bad column type": (HEAD + SINK + "columns:\n  a: intger", 7, "did you mean 'integer'?"),
    "bad zone": (HEAD + SINK + "columns:\n  a: {timezone: Mars}", 7, "unknown time zone"),
    "unclosed brace": (stage("{type: csv, path: x"), 6, "from line 5"),
    "unclosed quote": (HEAD + SINK + 'description: "x\n', 7, "from line 6"),
    "bad indentation": (stage("type: csv\n      path: x"), 6, "check the indentation"),
    "tab": (HEAD + "\t- type: csv", 5, "indent with spaces"),
    "backslash": (stage('{type: csv, path: "C:\\data"}'), 5, "backslash"),
    "half a character": (HEAD + SINK + 'description: "\\ud83e"', 6, "half of a character"),
    "no such character": (HEAD + SINK + 'description: "\\UFFFFFFFF"', 1, "names no character"),
    "control character": (HEAD + "\0", 5, "control character"),
    "not UTF-8": (f"{HEAD}{SINK}description: é".encode("latin-1"), 6, "not UTF-8"),
    "two documents": (HEAD + SINK + "---\nid: other", 6, "one document"),
    "duplicate key": (HEAD + SINK + "id: other", 6, "'id' is given twice"),
    "tag": (trigger("{type: webhook, key: !env KEY}"), 3, "tags are not supported"),
    "bare expression": (trigger("type: webhook\n    key: {{ secret('K') }}"), 4, "put quotes"),
    "bare expression first": (stage("type: csv\n    path: {{ secret('K') }}/x"), 6, "put quotes"),
    "bare expression last": (stage("{type: csv, path: x/{{ secret('K') }}}"), 5, "put quotes"),
    "unclosed expression": (trigger("""{type: webhook, key: "{{ secret('K') }"}"""), 3, "closed"),
    "event in a sink": (stage('{type: csv, path: "{{ trigger.x }}"}'), 5, "only secret('NAME')"),
    "filter": (stage('{type: file, path: "{{ inputs.x | uper }}"}'), 5, "did you mean"),
    "bare comma": (stage("{type: sql, query: select a, b from rows}"), 5, "with a comma"),
    "bad SQL": (stage("type: sql\n    query: selct * from rows"), 6, "query: "),
    "SQL that writes": (stage("{type: sql, query: drop table rows}"), 5, "SELECT"),
    "SQL over a stream": (stage("{type: sql, query: select * from rows limit 1}"), 5, "never ends"),
    "unknown connection": (table("shop"), 5, "headrace.yaml has no connection 'shop'"),
    "no sink": (HEAD + "  - {type: sql, query: from rows}", 4, "no sink"),
    "no trigger": ("id: flow\npipeline:\n" + SINK, 2, "no input"),
    "tasks": ("id: a\nnamespace: b\nlabels: {}\ntasks:\n  - id: c", 5, "a task needs a 'type'"),
    "same task id": (tasks(says("x"), says("y")), 4, "two tasks have the id 'a'"),
    "missing task": (tasks(says("{{ outputs.b.value }}")), 3, "the flow has no task 'b'"),
    "later task": (tasks(says("{{ outputs.b.value }}"), says("x", "b")), 3, "runs after this one"),
    "later task in a group": (
        tasks(
            says("{{ outputs.b.value }}"), f"{{id: g, type: parallel, tasks: [{says('', 'b')}]}}"
        ),
        3,
        "runs after this one",
    ),
    "missing input": (tasks(says("{{ inputs.day }}")), 3, "inputs.day is not declared"),
    "missing variable": (tasks(says("{{ vars.day }}")), 3, "vars.day is not declared"),
    "misspelled root": (tasks(says("{{ output.a }}")), 3, "did you mean 'outputs'?"),
    "cycle": (
        dag(f"{{task: {says('')}, dependsOn: [b]}}", f"{{task: {says('', 'b')}, dependsOn: [a]}}"),
        6,
        "wait for each other: a -> b -> a",
    ),
    "missing dependency": (dag(f"{{task: {says('')}, dependsOn: [b]}}"), 6, "has no task 'b'"),
    "race": (
        dag(f"{{task: {says('')}}}", f"{{task: {says('{{ outputs.a.value }}', 'b')}}}"),
        7,
        "add 'a' to dependsOn",
    ),
    "same id in a dag": (dag(*[f"{{task: {says('')}}}"] * 2), 7, "two tasks have the id 'a'"),
    "unknown Kestra type": (
        tasks("{id: a, type: io.kestra.plugin.gcp.gcs.Upload}"),
        3,
        "no task type 'io.kestra.plugin.gcp.gcs.Upload'",
    ),
    "unknown property": (tasks("{id: a, type: return, workerGroup: x}"), 3, "'workerGroup'"),
    "endless retry": (tasks("{id: a, type: return, retry: {interval: 1s}}"), 3, "never end"),
    "wrong default": (inputs("{id: n, type: INT, defaults: x}"), 5, "expected a whole number"),
    "unknown input type": (inputs("{id: n, type: NUMBER}"), 5, "type: expected 'STRING'"),
    "same input id": (inputs("{id: n}", "{id: n}"), 6, "two inputs have the id 'n'"),
    "input in an input": (inputs("{id: n}", "{id: n.m}"), 6, "inside the input 'n'"),
    "input before its cause": (inputs("{id: n, dependsOn: {inputs: [m]}}"), 5, "no input 'm'"),
    "output in a default": (inputs('{id: n, defaults: "{{ outputs.a }}"}'), 5, "no variable"),
    "bad value in a default": (default("level: LOUD"), 8, "level: expected"),
    "bad key in a default": (default("levle: INFO", "taskDefaults"), 8, "did you mean 'level'?"),
    "bad name in a default": (default('runIf: "{{ inputs.x }}"'), 8, "inputs.x is not declared"),
    "bad forced default": (default('message: "{{ x"', forced="true"), 8, "closed"),
    "empty file": ("", 1, "a flow has an id"),
    "list": ("- id: flow", 1, "a flow has an id"),
    "huge file": (HEAD + SINK + "#" * 10_000_000, 1, "larger than 256 KiB"),
    "deep nesting": ("id: " + "[" * 100_000, 1, "nested more than 64 deep"),
    "alias to itself": ("id: &a [*a]", 1, "nested more than 64 deep"),
    "alias bomb": (bomb("[*, *]"), None, "more than 100,000 values"),
    "merge bomb": (bomb("{<<: [*, *]}"), None, "more than 100,000 values"),
    "text bomb": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 9999}]", 1, "1 MiB of text"),
    "spaces in an expression": (stage(f'{{type: csv, path: "{{{{{" " * 100_000}"}}'), 5, "closed"),
}


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_its_place_and_cause(project, check, text, line, cause):
    project.write("flows/flow.yaml", text)
    status, said = check()
    assert said.startswith(f"flows/flow.yaml:{line}: " if line else "flows/flow.yaml:")
    assert cause in said.splitlines()[0]
    assert status == 2


@pytest.mark.parametrize(
    ("watched", "written", "refused"),
    [
        ("'**/*.csv'", "out/a.csv", True),
        ("'**'", "out/a.csv", True),
        ("'*.csv'", "a.csv", True),
        ("a.csv", "./a.csv", True),
        ("data", "data/a.csv", True),
        ("in/../data/*", "data/a.csv", True),
        ("data/a-*.csv", "data/a.csv, rotate: {rows: 5}", True),
        ("data/*/*.csv", "data/a.csv, partitionBy: {column: day}", True),
        ("data/*.csv", "data/a.csv, partitionBy: {column: day}", False),
        ("'*.csv'", "out/a.csv", False),
        ("data/*.json", "data/a.csv", False),
        ("data", "data/out/a.csv", False),
        ("'**/*.csv'", ".out/a.csv", False),
        ("'**/*.csv', moveTo: done", "done/a.csv", False),
    ],
)
def test_a_flow_may_not_watch_its_own_output(project, check, watched, written, refused):
    project.write(
        "flows/flow.yaml",
        f"id: flow\ntriggers: [{{type: file, path: {watched}}}]\n"
        f"pipeline: [{{type: csv, path: {written}}}]",
    )
    status, said = check()
    assert (status, "its own rows" in said) == ((2, True) if refused else (0, False))


URL = f"mysql://user:{PASSWORD}@127.0.0.1"
WITH_PASSWORDS = {
    "no database": table(f'"{URL}"'),
    "bad port": table(f'"{URL}:port/db"'),
    "wrong scheme": table(f'"postgres://user:{PASSWORD}@127.0.0.1/db"'),
    "no scheme": table(f'"user:{PASSWORD}@127.0.0.1/db"'),
    "wrong kind": trigger(f'{{type: kafka, topic: t, connection: "{URL}/db"}}'),
    "in a list": table(f'["{URL}/db"]'),
    "as a key": stage(f'{{type: mysql, "{URL}/db": x}}'),
    "as a type": stage(f'{{type: "{URL}/db"}}'),
    "bare comma": table(f"mysql://user:x,{PASSWORD}@127.0.0.1/db"),
    "bare star": table(f"{{url: x, password: *{PASSWORD}}}"),
    "bare bang": table(f"{{url: x, password: !{PASSWORD}!x y}}"),
    **{
        f"bare {sign}": table(f'"mysql://user:{PASSWORD}{sign}{PASSWORD}@127.0.0.1/db"')
        for sign in "/?#@"
    },
    "secret as a zone": HEAD + SINK + """columns: {a: {timezone: "{{ secret('PW') }}"}}""",
    "secret as a connection": table("\"{{ secret('PW') }}\""),
    "secret in SQL": stage("""{type: sql, query: "select 1 1{{ secret('PW') }} x y"}"""),
}


@pytest.mark.parametrize("text", WITH_PASSWORDS.values(), ids=WITH_PASSWORDS)
def test_an_error_never_shows_a_password(project, check, monkeypatch, text):
    monkeypatch.setenv("PW", PASSWORD)
    project.write("flows/flow.yaml", text)
    status, said = check()
    assert (status, said[:16]) == (2, "flows/flow.yaml:")
    assert PASSWORD not in said


@pytest.mark.parametrize("command", [["check"], ["run", "flow"], ["positions", "show", "flow"]])
def test_the_command_exits_with_2_and_one_line(project, command):
    project.write("flows/flow.yaml", HEAD + "\t- type: csv")
    done = project.cli(*command)
    assert done.returncode == 2
    assert done.stderr == "flows/flow.yaml:5: YAML does not allow a tab here; indent with spaces\n"


def test_an_unset_secret_stops_a_run_but_is_a_note_in_a_check(project, check):
    project.write("flows/flow.yaml", trigger("""type: webhook\n    key: "{{ secret('NO') }}\""""))
    done = project.cli("run", "flow")
    assert done.returncode == 2
    assert done.stderr.startswith("flows/flow.yaml:4: the secret NO is not set")
    status, said = check()
    assert status == 0
    assert "these secrets are not set here: NO" in said


def test_a_secret_comes_from_the_variable_then_the_file_then_base64(monkeypatch, tmp_path):
    monkeypatch.setattr(secrets, "SECRETS_FOLDER", tmp_path)
    monkeypatch.setenv("SECRET_PW", base64.b64encode(b"third").decode())
    assert secrets.find_secret("PW") == "third"
    (tmp_path / "PW").write_text("second\n")
    assert secrets.find_secret("PW") == "second"
    monkeypatch.setenv("PW", "first")
    assert secrets.find_secret("PW") == "first"


def test_secrets_fill_a_named_connection_exactly(project, monkeypatch):
    monkeypatch.setenv("PW", "p@ss/?#{{ word }}")
    monkeypatch.setenv("URL", "mysql://user@db/shop?tls=off")
    connections = {"login": "mysql://user:{{ secret('PW') }}@db/shop", "whole": "{{secret('URL')}}"}
    connections["keys"] = {"url": "mysql://user@db/shop", "password": "{{ secret('PW') }}"}
    project.write("headrace.yaml", json.dumps({"connections": connections}))
    found = Project(project.root).settings.connections
    assert found["login"].login == found["keys"].login == ("user", "p@ss/?#{{ word }}")
    assert found["whole"].tls == "off"


def test_a_mistake_in_the_settings_names_that_file(project, check):
    project.write("flows/flow.yaml", HEAD + SINK)
    project.write("headrace.yaml", f"connections:\n  a: {URL}/db\n  b: {URL}")
    status, said = check()
    assert (status, said[:17]) == (2, "headrace.yaml:3: ")
    assert PASSWORD not in said


def test_two_flows_cannot_share_a_name(project, check):
    project.write("flows/a.yaml", HEAD + SINK)
    project.write("flows/b.yaml", "# a copy\n" + HEAD + SINK)
    error = "flows/b.yaml:2: flows/a.yaml has the id 'flow' too\n"
    assert check()[1].endswith(error)
    assert project.cli("run", "flow").stderr == error


def test_a_check_reports_every_flow_and_takes_any_path_into_the_project(project, check):
    good = project.write("flows/good.yaml", HEAD + SINK)
    project.write("flows/deep/bad.yml", "id: bad")
    project.write("headrace.yaml", "# nothing yet")
    for path in (project.root, project.root / "flows", project.root / "headrace.yaml"):
        status, said = check(path)
        assert status == 2
        assert "csv -> out.csv: exactly once" in said
        assert "flows/deep/bad.yml:1: a flow has either 'pipeline' or 'tasks'" in said
    assert check(good)[0] == check("flows/good.yaml")[0] == 0
    assert check("flows/absent.yaml")[0] == 2


def test_yaml_changes_no_text(project):
    text = "a: [no, 007, 1.10, 2025-01-01, -0, 1\u0662, 12, 'true', true, \"\\ud83e\\udd8a\"]"
    found = Document(project.write("a.yaml", text), "a.yaml").data["a"]
    assert found == ["no", "007", "1.10", "2025-01-01", "-0", "1\u0662", 12, "true", True, "🦊"]


def test_own_keys_win_over_merged_ones_and_earlier_over_later(project):
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert Document(project.write("a.yaml", text), "a.yaml").data["c"] == {"x": 3, "y": 1, "z": 2}


def test_braces_can_be_written(project):
    query = {"type": "sql", "query": "select '{{ '{{' }}x}}' as text from rows"}
    project.flow(query, {"type": "csv", "path": "out.csv"}, description="Makes {{ anything")
    project.push({"id": 1})
    assert project.csv("out.csv") == [{"text": "{{x}}"}]


@pytest.mark.parametrize(
    ("written", "seconds"), [("1h30m", 5400), ("PT1M30S", 90), ("P1D", 86400), (2, 2), (0.5, 0.5)]
)
def test_durations(project, written, seconds):
    project.write("headrace.yaml", f"stallAfter: {written}\ninboxSize: 1.1 kB")
    settings = Project(project.root).settings
    assert (settings.stall_after, settings.inbox_size) == (seconds, 1100)


@pytest.mark.parametrize(
    "words", ["run", "run a --wait nan", "serve --port 65536", f"dead-letters show {2**64}", "walk"]
)
def test_bad_usage_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        execute(words.split())
