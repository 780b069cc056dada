"""What `headrace check` says of flows of tasks."""

import pytest

from headrace.config.errors import Invalid
from headrace.service.check import check

SCRIPT = {"type": "io.kestra.plugin.scripts.shell.Script", "script": "true"}


def test_tasks_with_the_same_note_share_a_line(project, capsys):
    project.tasks(SCRIPT, {"type": "log", "message": "a"}, SCRIPT)
    assert check(project.root, None) == 0
    valid, note = capsys.readouterr().out.splitlines()
    assert valid == "flows/flow.json: flow is valid"
    assert note.startswith("  t1, t3: it names no runner")


def test_a_flow_whose_subflow_is_missing_is_not_called_valid(project, capsys):
    project.tasks({"type": "subflow", "flowId": "absent"})
    with pytest.raises(Invalid, match=r"flows/flow.json:\d+: .*absent"):
        check(project.root, None)
    assert capsys.readouterr().out == ""
