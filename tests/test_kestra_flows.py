"""What someone who brings flows from Kestra meets first."""

import json

import pytest

from headrace.config.errors import Invalid
from headrace.config.expressions import template
from headrace.config.expressions.pieces import as_pasted
from headrace.config.expressions.sql import to_sql
from headrace.config.inputs import convert
from headrace.service.project import Project
from test_http_source import serve  # noqa: F401

KESTRA = "io.kestra.plugin."
TEXT = [{"id": "text", "type": "STRING"}]
BARE = [
    ("21", 21),
    ("123456789012345678901234567890", 123456789012345678901234567890),
    ("true", True),
    ('{"a": [1, null]}', {"a": [1, None]}),
    ("007", "007"),
    ('1, "admin": true', '1, "admin": true'),
    ("O'Brien; --", "O'Brien; --"),
]


def refusals(project, text):
    with pytest.raises(Invalid) as raised:
        Project(project.root).load(project.write("flows/f.yaml", text))
    return [line.removeprefix("flows/f.yaml:") for line in str(raised.value).splitlines()]


def assert_starts(lines, *starts):
    assert len(lines) == len(starts), lines
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == list(starts)


def test_one_check_names_all_that_a_flow_has_to_change_in_the_order_of_its_lines(project):
    flow = f"""\
id: f
inputs:
  - id: token
    type: SECRET
    prefill: x
tasks:
  - id: group
    type: {KESTRA}core.flow.Sequential
    assets: {{}}
    tasks:
      - {{id: clone, type: {KESTRA}git.Clone}}
      - id: script
        type: {KESTRA}scripts.shell.Commands
        containerImage: ubuntu
        timeout: soon
        run_if: a
        commands:
          - echo {{{{ 1 | className }}}}
          - echo {{{{ printContext() }}}}
sla: []
"""
    assert_starts(
        refusals(project, flow),
        "4: Headrace has no input type SECRET; ",
        "5: Headrace has no 'prefill'; use 'defaults'",
        "9: Headrace has no 'assets'; remove it",
        "11: Headrace has no task type",
        "14: 'containerImage' needs a container",
        "15: timeout: expected",
        "16: unknown key 'run_if'; did you mean 'runIf'?",
        "18: cannot read {{ 1 | className }}",
        "19: cannot read {{ printContext() }}",
        "20: Headrace has no 'sla'; ",
    )


def test_a_misspelled_key_is_not_also_called_missing(project):
    lines = refusals(project, "id: f\ntasks:\n  - {type: log, mesage: a}")
    assert_starts(lines, "3: unknown key 'mesage'; did you mean 'message'?", "3: 'id' is required")


def test_defaults_still_apply_beside_one_that_is_refused(project):
    flow = f"""\
id: f
pluginDefaults:
  - {{type: {KESTRA}gcp, values: {{projectId: a}}}}
  - {{type: {KESTRA}core.log, values: {{message: a}}}}
tasks:
  - {{id: say, type: {KESTRA}core.log.Log}}
"""
    assert_starts(refusals(project, flow), "3: no task or trigger has a type that starts with")


@pytest.mark.parametrize(("text", "value"), BARE)
def test_text_outside_a_json_string_is_what_it_spells(project, serve, text, value):  # noqa: F811
    server = serve(lambda _: {})
    body = '{"bare": {{ inputs.text }}, "quoted": "{{ inputs.text }}"}'
    request = {"uri": server.url, "method": "POST", "body": body}
    project.tasks(
        {"type": f"{KESTRA}core.http.Request", **request},
        {"type": f"{KESTRA}slack.SlackIncomingWebhook", "url": server.url, "payload": body},
        {"type": "httpRequest", **request},
        inputs=TEXT,
    )
    assert project.execute(text=text).state == "SUCCESS"
    assert [json.loads(sent.body) for sent in server.requests] == [
        {"bare": each, "quoted": text} for each in (value, value, text)
    ]


@pytest.mark.parametrize(("text", "value"), BARE)
def test_text_outside_a_python_string_is_what_it_spells(project, text, value):
    script = "print([{{ inputs.text }}, '{{ inputs.text }}'])"
    command = {"commands": ["python a.py"], "inputFiles": {"a.py": script}}
    project.tasks(
        {"type": f"{KESTRA}scripts.python.Script", "script": script},
        {"type": f"{KESTRA}scripts.python.Commands", **command},
        {"type": "pythonScript", "script": script},
        inputs=TEXT,
    )
    assert project.execute(text=text).log == [str([each, text]) for each in (value, value, text)]


@pytest.mark.parametrize(
    ("given", "printed"), [("00.000", "00"), ("00.5", "00.500"), ("10.00025", "10.000250")]
)
def test_a_time_input_prints_its_fraction_in_groups_of_three(given, printed):
    assert convert("DATETIME", f"2025-06-01T20:00:{given}+02:00") == f"2025-06-01T18:00:{printed}Z"


def test_a_date_can_be_milliseconds_since_1970():
    source = "{{ '2024-01-31T10:00:00.125Z' | timestampMilli | date }}"
    assert template(source).render({}) == "2024-01-31T10:00:00.125000Z"


@pytest.mark.parametrize(
    ("source", "value", "sql"),
    [
        ("SELECT {{ inputs.v }}000", 17, "SELECT 17000"),
        ("SELECT {{ inputs.v }}000", "1 OR 1", "SELECT `1 OR 1000`"),
        ("SELECT 1 FROM 20{{ inputs.v }}", 24, "SELECT 1 FROM `2024`"),
    ],
)
def test_digits_beside_a_value_in_sql_make_a_number(source, value, sql):
    assert to_sql(template(source).pieces({"inputs": {"v": value}})) == sql


@pytest.mark.parametrize(("text", "sql"), [("9", "9"), ("007", "'007'"), ("[1]", "'[1]'")])
def test_pasted_text_outside_a_string_of_sql_is_a_number_if_it_spells_one(text, sql):
    pieces = template("SELECT {{ inputs.v }}, '{{ inputs.v }}'").pieces({"inputs": {"v": text}})
    assert to_sql(as_pasted(pieces, True)) == f"SELECT {sql}, '{text}'"


def test_a_new_project_has_a_flow_of_tasks_that_runs(project):
    assert "headrace run hello" in project.cli("init").stdout
    assert project.execute("hello", name="you").log == ["Hello, you"]


def test_a_loop_value_outside_quotes_is_a_number_in_sql(project, mysql):
    query = {"id": "most", "type": "io.kestra.plugin.jdbc.mysql.Query", "connection": mysql.url}
    query |= {
        "sql": "select greatest({{ taskrun.value }}, {{ inputs.other }}) as n",
        "fetchType": "FETCH_ONE",
    }
    project.tasks(
        {"type": "forEach", "values": [10], "tasks": [query]},
        inputs=[{"id": "other", "defaults": "9"}],
    )
    assert project.execute().outputs["most[0]"]["row"] == {"n": 10}


def test_every_bad_reference_is_named_at_once(project):
    logs = [{"type": "log", "message": f"{{{{ {each}.nope }}}}"} for each in ("outputs", "inputs")]
    with pytest.raises(Invalid, match=r"no task 'nope'.*\n.*inputs.nope is not declared"):
        Project(project.root).load(project.tasks(*logs))
