"""The `log` sink."""

import json
import logging

from headrace.config.secrets import conceal


def test_rows_cannot_steer_a_terminal(project, capfd):
    row = {"note": "\x1b[2J\x9b\u202e\u2028\n🦊"}
    project.flow({"type": "log"})
    project.push(row)
    line = capfd.readouterr().out.removesuffix("\n")
    assert line.isprintable()
    assert json.loads(line) == row


def test_secrets_are_masked_and_the_line_stays_json(project, capfd):
    secret = conceal('pass"wörd-of-the-log')
    conceal("90210777")
    project.flow({"type": "log"})
    project.push({"a": f"is {secret}", "b": {"c": [secret, 90210777]}, "d": 1.5})
    assert json.loads(capfd.readouterr().out) == {"a": "is ***", "b": {"c": ["***"] * 2}, "d": 1.5}


def test_rows_can_go_to_the_log(project, caplog):
    caplog.set_level(logging.INFO, "headrace")
    project.flow({"type": "log", "to": "log"})
    project.push({"n": "100%s"})
    assert '{"n":"100%s"}' in caplog.messages


def test_positions_follow_a_renamed_sink(project):
    project.write("in/a.csv", "n\n1\n")
    triggers = [{"type": "file", "path": "in/*.csv", "ready": "renamed"}]
    project.flow({"type": "log", "id": "old"}, triggers=triggers)
    project.run()
    project.flow({"type": "log", "id": "new"}, triggers=triggers)
    moved = project.cli("positions", "move", "flow", "--sink", "new", "--from", "flow/old")
    assert "Moved 1 position" in moved.stdout, moved.stderr
    assert project.run().totals["new"].read == 0
