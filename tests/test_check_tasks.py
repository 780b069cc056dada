"""What `headrace check` says of flows of tasks."""

import pytest

from headrace.config.errors import Invalid
from headrace.service.commands.check import check

SCRIPT = {"type": "io.kestra.plugin.scripts.shell.Script", "script": "true"}


def test_tasks_with_the_same_note_share_a_line(project, capsys):
    project.tasks(SCRIPT, {"type": "log", "message": "a"}, SCRIPT)
    assert check(project.root, None) == 0
    valid, note = capsys.readouterr().out.splitlines()
    assert valid == "flows/flow.json: flow is valid"
    assert note.startswith("  t1, t3: it names no runner")


def test_a_flow_without_rows_is_checked_without_loading_arrow(project):
    project.tasks(SCRIPT, triggers=[{"type": "schedule", "cron": "@daily"}])
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.cli("check")
    assert done.returncode == 0
    assert "pydantic" in done.stderr
    assert "pyarrow" not in done.stderr


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({}, "flow requires the input 'n'"),
        ({"n": "many"}, "the input 'n' of flow: expected a whole number"),
        ({"n": 1, "m": 2}, "flow has no input 'm'"),
    ],
)
def test_a_trigger_whose_every_run_would_lack_its_inputs_is_refused(project, given, why):
    trigger = {"id": "nightly", "type": "schedule", "cron": "@daily", "inputs": given}
    project.tasks(SCRIPT, inputs=[{"id": "n", "type": "INT"}], triggers=[trigger])
    with pytest.raises(Invalid, match=f"the trigger 'nightly' could start no run: {why}"):
        check(project.root, None)


def test_a_flow_whose_subflow_is_missing_is_not_called_valid(project, capsys):
    project.tasks({"type": "subflow", "flowId": "absent"})
    with pytest.raises(Invalid, match=r"flows/flow.json:\d+: .*absent"):
        check(project.root, None)
    assert capsys.readouterr().out == ""
