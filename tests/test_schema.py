"""The JSON Schema agrees with validation, and `headrace init` makes a project that runs."""

import json

import pytest
from jsonschema import Draft202012Validator

from harness import PUBLIC_HOOK
from headrace.config.errors import Invalid
from headrace.service.project import Project
from headrace.service.schema import flow_schema

CSV = {"type": "csv", "path": "out.csv"}
MYSQL = {"type": "mysql", "connection": "mysql://user@127.0.0.1/db"}


def route(*stages):
    return {"type": "route", "branches": [{"when": "a > 1", "pipeline": list(stages)}]}


@pytest.fixture(scope="module")
def validator():
    schema = flow_schema()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize(
    "keys",
    [
        {"pipeline": [MYSQL | {"query": "select 1"}, MYSQL | {"table": "t", "key": "id"}]},
        {"pipeline": [MYSQL | {"table": "t", "connection": {"url": MYSQL["connection"]}}]},
        {"pipeline": [route(route(CSV))]},
        {"pipeline": [CSV | {"rotate": {"size": "1MB", "every": 1.5}}]},
        {"columns": {"a": "integer", "b": {"type": "date", "from": "c.d"}}},
        {
            "triggers": [
                {"type": "file", "path": "incoming/*.csv", "settle": "1s", "interval": "PT1M"}
            ]
        },
        {"$schema": "../flow.schema.json"},
    ],
)
def test_both_accept(project, validator, keys):
    flow = {"id": "flow", "triggers": [PUBLIC_HOOK], "pipeline": [CSV]} | keys
    assert list(validator.iter_errors(flow)) == []
    assert Project(project.root).load(project.write("flows/flow.json", json.dumps(flow))).sinks


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"pipeline": [CSV | {"pth": 1}]}, "'pth' was unexpected"),
        ({"pipeline": [route(CSV | {"pth": 1})]}, "'pth' was unexpected"),
        ({"pipeline": [MYSQL]}, "'table' is a required property"),
        ({"pipeline": [MYSQL | {"query": "select 1", "table": "t"}]}, "'table' was unexpected"),
        ({"pipeline": [{"type": "webhook"}]}, "'webhook' is not one of"),
        ({"triggers": [{"type": "file"}]}, "'path' is a required property"),
        ({"id": "my flow"}, "does not match"),
    ],
)
def test_both_refuse_and_the_schema_gives_one_cause(project, validator, keys, cause):
    flow = {"id": "flow", "triggers": [PUBLIC_HOOK], "pipeline": [CSV]} | keys
    (error,) = validator.iter_errors(flow)
    assert cause in error.message
    with pytest.raises(Invalid):
        Project(project.root).load(project.write("flows/flow.json", json.dumps(flow)))


LOG = {"id": "log", "type": "log", "message": 1}
NEXT = LOG | {"id": "next"}
CORE = "io.kestra.plugin.core"
REQUEST = {"id": "get", "type": f"{CORE}.http.Request", "uri": "{{ vars.url }}"}


def nested(task):
    dag = {"id": "dag", "type": "dag", "tasks": [{"task": task}]}
    return {"id": "switch", "type": "switch", "value": "a", "cases": {"a": [dag]}}


@pytest.mark.parametrize(
    "keys",
    [
        {"tasks": [nested(LOG)], "finally": [NEXT]},
        {"tasks": [LOG | {"type": "io.kestra.core.tasks.log.Log", "retry": {"maxAttempt": 2}}]},
        {"tasks": [{"id": "a", "type": f"{CORE}.flow.EachParallel", "value": [1], "tasks": [LOG]}]},
        {"tasks": [REQUEST | {"method": "{{ 'GET' }}", "headers": "{{ {'a': 1} }}"}]},
        {
            "tasks": [
                REQUEST | {"options": {"followRedirects": "{{ true }}", "readTimeout": "PT1S"}}
            ]
        },
        {
            "tasks": [{"id": "a", "type": "log"}],
            "taskDefaults": [{"type": "log", "values": {"message": "a"}}],
        },
        {"inputs": [{"name": "a", "type": "INT"}]},
        {
            "triggers": [
                {
                    "type": f"{CORE}.trigger.Schedule",
                    "cron": "0 9 * * *",
                    "recoverMissedSchedules": "LAST",
                    "conditions": [{"type": "not", "conditions": [{"type": "weekend"}]}],
                }
            ]
        },
    ],
)
def test_both_accept_tasks(project, validator, keys):
    flow = {"id": "flow", "variables": {"url": "http://a"}, "tasks": [LOG]} | keys
    assert list(validator.iter_errors(flow)) == []
    assert Project(project.root).load(project.write("flows/flow.json", json.dumps(flow))).nodes


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tasks": [nested(LOG | {"mesage": 1})]}, "'mesage' was unexpected"),
        ({"errors": [NEXT | {"level": "LOUD"}]}, "'LOUD' is not one of"),
        ({"tasks": [LOG | {"disabled": "{{ true }}"}]}, "is not of type 'boolean'"),
        ({"tasks": [{"type": "log", "message": 1}]}, "'id' is a required property"),
        ({"tasks": [LOG | {"type": f"{CORE}.flow.Nothing"}]}, "is not one of"),
        ({"inputs": [{"type": "INT"}]}, "'id' is a required property"),
        ({"triggers": [PUBLIC_HOOK | {"conditions": [{"type": "log"}]}]}, "'log' is not one of"),
    ],
)
def test_both_refuse_tasks_and_the_schema_gives_one_cause(project, validator, keys, cause):
    flow = {"id": "flow", "tasks": [LOG]} | keys
    (error,) = validator.iter_errors(flow)
    assert cause in error.message
    with pytest.raises(Invalid):
        Project(project.root).load(project.write("flows/flow.json", json.dumps(flow)))


def test_every_key_is_described():
    schema = flow_schema()
    models = {name: each for name, each in schema["$defs"].items() if "title" in each}
    undescribed = [
        f"{name}.{key}"
        for name, model in (models | {"Flow": schema}).items()
        for key, value in model["properties"].items()
        if not value.get("description")
    ]
    assert undescribed == []


def test_init_makes_a_project_that_runs(project):
    project.write(".gitignore", "mine\n")
    assert project.cli("init").returncode == 0
    assert project.cli("run", "orders").returncode == 0
    assert [row["total"] for row in project.csv("out/orders.csv")] == ["9.00", "12.00"]
    assert (project.root / "flow.schema.json").read_text() == project.cli("schema").stdout
    assert (project.root / ".gitignore").read_text() == "mine\n"
    assert project.cli("init").returncode == 2


def test_the_commented_lines_of_a_new_project_are_valid(project):
    assert project.cli("init").returncode == 0
    for name, comment, code in [("flows/orders.yaml", "# - ", "- "), ("headrace.yaml", "# ", "")]:
        project.write(name, (project.root / name).read_text().replace(comment, code))
    done = project.cli("check")
    assert done.stdout.count("exactly once") == 2, done.stderr
