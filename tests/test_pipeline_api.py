"""A pipeline's live view, running it by hand, and its positions, in the service."""

import json
import urllib.request

from console import Api
from harness import eventually

OUT = {"type": "csv", "path": "out.csv"}
KEEP = {"type": "sql", "id": "keep", "query": "select * from rows where n >= 0"}
SLOW = "import time\n\ndef slow(record):\n    time.sleep(0.2)\n    return record\n"


def csv(name):
    return {"type": "csv", "path": f"{name}.csv"}


def by_name(view, key="steps"):
    return {each["name"]: each for each in view[key]}


def test_backpressure_starts_at_the_step_that_is_slow_or_down(project, mysql):
    mysql.run(
        "CREATE TABLE t (n INT); CREATE TRIGGER slow AFTER INSERT ON t FOR EACH ROW DO SLEEP(0.2)"
    )
    project.write("slow.py", SLOW)
    slow = {"type": "python", "function": "slow.py:slow"}
    project.flow(KEEP, csv("a"), mysql.sink(), id="sink")
    project.flow(KEEP, slow, KEEP | {"id": "after"}, csv("b"), id="transform")
    project.flow(KEEP, csv("c"), mysql.sink(connection=f"{mysql.url}_late"), id="down")
    project.flow(KEEP, csv("d"), id="well")
    service = project.serve()
    api = Api(service, project)
    expected = {
        "sink": ("mysql", "slow"),
        "transform": ("python", "slow"),
        "down": ("mysql", "failing"),
        "well": None,
    }
    views = {}

    def verdicts():
        for flow in expected:
            service.post([{"n": n} for n in range(5)], flow=flow)
            views[flow] = api("GET", f"/pipelines/{flow}")
        found = {flow: view["backpressure"] for flow, view in views.items()}
        return {flow: at and (at["step"], at["cause"]) for flow, at in found.items()}

    eventually(lambda: verdicts() == expected and views["well"]["rate"] and views["down"]["lag"])
    samples = len(views["well"]["history"])
    while len(views["well"]["history"]) < samples + 2:  # it stays so while batches come and go
        assert verdicts() | {"well": None} == expected
    steps = by_name(views["sink"])
    assert steps["mysql"]["busy"] > max(steps["csv"]["busy"], steps["keep"]["busy"])
    assert steps["mysql"]["queue"]["bytes"] > 0
    assert "the transform 'python' is the slowest" in views["transform"]["backpressure"]["message"]
    assert not any(each["latest"] for each in views["down"]["sinks"])
    project.flow(KEEP, csv("c"), mysql.sink("other"), id="down")
    eventually(lambda: mysql.count("other") and not api("GET", "/pipelines/down")["backpressure"])


def test_counts_rows_and_positions_of_a_running_pipeline(project, mysql, kafka):
    topic = kafka.topic()
    mysql.run("CREATE TABLE t (n TINYINT, note TEXT)")
    project.env["WORD"] = "hush-hush-word"
    keys = {"triggers": [kafka.trigger(topic)], "description": "One topic."}
    project.flow(KEEP, mysql.sink(), **keys)
    project.write("headrace.yaml", "users:\n  ops: {token: \"{{ secret('WORD') }}\"}\n")
    api = Api(project.serve(), project)
    records = [{"n": n, "note": "x" * 300} for n in range(-3, 30)]
    kafka.send(topic, [*records, {"n": 30, "note": "a hush-hush-word"}, {"n": 999}])

    def settled():
        (sink,) = (view := api.reader()("GET", "/pipelines/flow"))["sinks"]
        is_shown = sink["latest"] and sink["latest"][-1]["number"] == 31
        return is_shown and view["deadLetters"] and sink["totals"]["read"] == 35 and view

    view = eventually(settled)
    counts = {n: (s["recordsIn"], s["recordsOut"], s["dead"]) for n, s in by_name(view).items()}
    assert counts == {
        "kafka": (35, 35, 0),
        "replay": (0, 0, 0),
        "decode": (35, 35, 0),
        "keep": (35, 32, 0),
        "mysql": (32, 31, 1),
    }
    rows = [dict(each["values"]) for each in view["sinks"][0]["latest"]]
    assert [each["n"] for each in rows] == [*map(str, range(11, 31))]
    assert (len(rows[0]["note"]), rows[-1]["note"]) == (200, "a ***")

    request = urllib.request.Request(
        f"{api.service.url}/api/v1/pipelines/flow/follow", None, api.headers
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=60
    ) as stream:
        events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
        first, second = next(events), next(events)
    assert any(each["rate"] for each in first["history"])
    assert all(each["time"] > first["history"][-1]["time"] for each in second["history"])
    assert [len(each["sinks"][0]["latest"]) for each in (first, second)] == [20, 0]

    (known,) = api.reader()("GET", "/positions", flow="flow")["sinks"]
    assert [each["offset"] for each in known["streams"]] == [35]
    assert api.reader().request("POST", "/positions/reset", {"flow": "flow"}).status == 403
    for wrong in ({"to": "soon"}, {"sink": "other"}, {"stream": "other"}):
        assert api.request("POST", "/positions/reset", {"flow": "flow"} | wrong).status == 422
    assert api.request("POST", "/positions/move", {"flow": "flow", "previous": ".."}).status == 422
    assert api.request("POST", "/pipelines/flow/run", {}).status == 409
    reset = api.command("positions", "reset", "flow", "--to", 33)
    assert "now starts at 33" in reset.stdout, reset.stderr
    eventually(lambda: mysql.count() == 32)
    eventually(lambda: api("GET", "/dead-letters/counts")["total"] == 1)
    assert api("GET", "/pipelines/flow")["history"][0] == view["history"][0]


def test_running_by_hand_and_replaying_without_a_trigger(project, mysql):
    mysql.run("CREATE TABLE t (n TINYINT)")
    query = "SELECT {{ inputs.n }} + SLEEP({{ inputs.rest }}) AS n"
    source = {"type": "mysql", "connection": mysql.url, "query": query}
    inputs = [{"id": "n", "type": "INT"}, {"id": "rest", "type": "INT", "defaults": 0}]
    project.flow(source, mysql.sink(), triggers=[], inputs=inputs)
    api = Api(project.serve(), project)
    for wrong in ({}, {"n": "x"}, {"n": 1, "m": 2}):
        assert api.request("POST", "/pipelines/flow/run", wrong).status == 422
    run = api("POST", "/pipelines/flow/run", {"n": 7}, wait="true")
    assert (run["state"], run["sinks"][0]["written"]) == ("done", 1)

    assert api("POST", "/pipelines/flow/run", {"n": 8, "rest": 50})["state"] == "running"
    assert api.request("POST", "/pipelines/flow/run", {"n": 8}).status == 409
    assert api.request("POST", "/positions/reset", {"flow": "flow"}).status == 409
    eventually(lambda: by_name(api("GET", "/pipelines/flow"))["mysql-source"]["recordsIn"] == 2)
    assert api("POST", "/pipelines/flow/stop")["state"] == "stopped"

    ran = api.command("run", "flow", "--input", "n=999")
    assert (ran.returncode, "0 written" in ran.stdout) == (3, True), ran.stderr
    (letter,) = api("GET", "/dead-letters")["results"]
    outcome = api("POST", f"/dead-letters/{letter['id']}/correct", {"text": '{"n": 99}'})
    assert (outcome["replayed"], outcome["failedAgain"], outcome["problem"]) == (1, 0, None)
    assert mysql.run("SELECT n FROM t") == [(7,), (99,)]

    mysql.run("DROP TABLE t; CREATE VIEW t AS SELECT 1 AS n")
    failed = api("POST", "/pipelines/flow/run", {"n": 1}, wait="true", patience=0)
    assert (failed["state"], bool(failed["error"])) == ("failed", True)
    assert api("GET", "/pipelines/flow")["lastRun"] == failed
