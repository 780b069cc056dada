"""The keys of a flow of tasks, those that every task has, and the control tasks."""

import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from headrace.config.errors import Invalid
from headrace.config.retry import Retry
from headrace.engine.runs import share
from probe import broken, calls, dag, group, probe, say, sleep, subflow

pytestmark = pytest.mark.usefixtures("with_probe")
CORE = "io.kestra.plugin.core"
DOCS = Path(__file__).parent.parent / "docs"
TWICE = {"interval": 0, "maxAttempts": 2}

# An input's keys, a text that it takes, the value of that, a text that it refuses, and why.
INPUTS = [
    ({"type": "STRING", "validator": "[a-z]+"}, "abc", "abc", "abc1", "matches [a-z]+"),
    ({"type": "STRING"}, " 007 ", " 007 ", "\udcff", "expected text"),
    ({"type": "INT"}, "-12", -12, "1.5", "a whole number"),
    ({"type": "INT", "min": 2, "max": 10}, "9", 9, "11", "10 or less"),
    ({"type": "FLOAT"}, "0.10", Decimal("0.10"), "NaN", "a number"),
    ({"type": "BOOL"}, "TRUE", True, "yes", "true or false"),
    ({"type": "BOOLEAN"}, "false", False, "0", "true or false"),
    ({"type": "SELECT", "values": ["a", 1]}, "1", "1", "b", "one of: a, 1"),
    ({"type": "MULTISELECT", "values": ["a", "b"]}, '["b"]', ["b"], '["c"]', "one of: a, b"),
    ({"type": "ARRAY", "itemType": "INT"}, '["1", 2]', [1, 2], '["x"]', "a whole number"),
    ({"type": "JSON"}, '{"a": [null]}', {"a": [None]}, "{", "expected JSON"),
    ({"type": "YAML"}, "a: [1.5, no]", {"a": [Decimal("1.5"), "no"]}, "a: [", "expected YAML"),
    ({"type": "DATE", "after": "2025-01-01"}, "2025-06-01", "2025-06-01", "2024-06-01", "or more"),
    ({"type": "TIME"}, "18:30", "18:30:00", "25:00", "a time"),
    ({"type": "DATETIME"}, "2025-06-01T02:00+02:00", "2025-06-01T00:00:00Z", "2025-06-01", "zone"),
    ({"type": "DURATION"}, "1m30s", "PT90S", "P1M", "a duration"),
    ({"type": "URI"}, "https://a.test/b", "https://a.test/b", "a.test", "a URL"),
    ({"type": "EMAIL"}, "a@b.test", "a@b.test", "a", "an email address"),
]


@pytest.mark.parametrize(("keys", "text", "value", "wrong", "why"), INPUTS)
def test_an_input_is_typed_before_anything_runs(project, keys, text, value, wrong, why):
    project.tasks(probe("a"), inputs=[{"id": "x", **keys}])
    with pytest.raises(Invalid, match=f"the input 'x': .*{re.escape(why)}"):
        project.execute(x=wrong)
    assert project.runs() == []
    assert project.execute(x=text).run.inputs == {"x": value}


def test_inputs_have_defaults_conditions_and_dots(project, tmp_path):
    inputs = [
        {"id": "who.name"},
        {"id": "who.greeting", "defaults": "hi {{ inputs.who.name }}"},
        {"id": "note", "required": False},
        {"id": "why", "dependsOn": {"inputs": ["note"], "condition": "{{ inputs.note != null }}"}},
        {"id": "file", "type": "FILE", "required": False},
    ]
    project.tasks(say("a", "{{ inputs.who.greeting }} {{ read(inputs.file) }}"), inputs=inputs)
    (file := tmp_path / "in.txt").write_text("there")
    done = project.execute(**{"who.name": "you", "file": str(file)})
    assert done.outputs["a"] == {"value": "hi you there"}
    for given, why in [
        ({}, "'who.name': it is required"),
        ({"who.name": "a", "note": "b"}, "'why': it is required"),
        ({"nose": "a"}, "did you mean 'note'"),
        ({"file": "absent"}, "there is no file absent"),
    ]:
        with pytest.raises(Invalid, match=why):
            project.execute(**given)


def test_variables_labels_and_outputs(project):
    project.tasks(
        {"type": "labels", "labels": [{"key": "n", "value": "{{ vars.n }}"}]},
        {"type": "outputValues", "values": {"n": 1, "text": "{{ render(vars.text) }}"}},
        variables={"n": 2, "text": "{{ labels.team }}{{ labels.n }}"},
        labels={"team": "data"},
        outputs=[
            {"id": "sum", "type": "INT", "value": "{{ outputs.t2.values.n + vars.n }}"},
            {"id": "text", "value": "{{ outputs.t2.values.text }}"},
            {"id": "absent", "value": "{{ outputs.t2.other }}", "required": False},
        ],
    )
    run = project.execute().run
    assert run.labels == {"team": "data", "n": "2"}
    assert run.outputs == {"sum": 3, "text": "data2", "absent": None}


def test_an_output_of_the_wrong_type_fails_the_run(project):
    project.tasks(probe("a"), outputs=[{"id": "n", "type": "INT", "value": "x"}])
    run = project.execute().run
    assert (run.state, run.error) == ("FAILED", "the output 'n': expected a whole number")


@pytest.mark.parametrize("key", ["pluginDefaults", "taskDefaults"])
def test_defaults_merge_by_strength(project, key):
    kind = f"{CORE}.output.OutputValues"
    defaults = [
        {"type": CORE, "values": {"values": {"wide": "wide", "narrow": "wide"}}},
        {"type": kind, "values": {"values": {"narrow": "first", "own": "first"}}},
        {"type": kind, "values": {"values": {"narrow": "second"}}},
        {"type": CORE, "forced": True, "values": {"values": {"forced": "first"}}},
        {"type": CORE, "forced": True, "values": {"values": {"forced": "second"}}},
    ]
    inner = {"id": "a", "type": kind, "values": {"own": "own", "forced": "own"}}
    project.tasks(group("sequential", "g", inner), **{key: defaults})
    values = project.execute().outputs["a"]["values"]
    assert values == {"wide": "wide", "narrow": "first", "own": "own", "forced": "first"}


def test_a_disabled_flow_does_not_start(project):
    project.tasks(probe("a"), disabled=True)
    with pytest.raises(Invalid, match="is disabled"):
        project.execute()


def test_errors_and_finally_run_from_the_inside_out_and_keep_the_cause(project):
    handlers = {"errors": [broken("inner")], "finally": [probe("tidy")]}
    project.tasks(
        group("sequential", "g", broken("a", say="first"), probe("b"), **handlers),
        probe("c"),
        errors=[probe("told", say="{{ errorLogs()[0].taskId }} {{ error.taskId }}")],
        **{"finally": [broken("last")]},
    )
    done = project.execute()
    assert calls(project) == ["a", "inner", "tidy", "told", "last"]
    assert (done.state, done.run.error) == ("FAILED", "a: it broke first")
    assert done.outputs["told"] == {"said": "a inner"}


def test_an_allowed_failure_is_never_given_as_the_cause(project):
    late = group("sequential", "s", sleep("z", 0.05), broken("b", allowFailure=True))
    project.tasks(broken("early", allowFailure=True), group("parallel", "p", broken("a"), late))
    assert project.execute().run.error == "a: it broke"


@pytest.mark.parametrize(
    ("task", "state"),
    [
        (broken("a", allowFailure=True), "WARNING"),
        (broken("a", allowFailure=True, allowWarning=True), "SUCCESS"),
        (group("allowFailure", "a", broken("b"), probe("never")), "WARNING"),
        (broken("a", disabled=True), "SKIPPED"),
        (broken("a", runIf="{{ 1 > 2 }}"), "SKIPPED"),
        (broken("a", runIf="{{ trigger.x }}", allowFailure=True), "WARNING"),
        (probe("a", fails=1, retry=TWICE), "SUCCESS"),
        (probe("a", fails=1, retry=TWICE | {"warningOnRetry": True}), "WARNING"),
        (group("sequential", "a", probe("b", fails=1), retry=TWICE), "SUCCESS"),
        ({"id": "a", "type": "fail", "condition": "{{ false }}"}, "SUCCESS"),
        ({"id": "a", "type": "pause", "delay": 0, "behavior": "WARN"}, "WARNING"),
    ],
)
def test_the_flow_goes_on_after(project, task, state):
    project.tasks(task, probe("next"))
    done = project.execute()
    assert (done.states["a"], done.states["next"]) == (state, "SUCCESS")
    assert (done.state, done.run.error) == (state.replace("SKIPPED", "SUCCESS"), None)
    assert "never" not in done.states


@pytest.mark.parametrize(
    ("task", "error"),
    [
        (probe("a", fails=2, retry=TWICE), "a: it broke"),
        (probe("a", gate="never", timeout=0.05), "a: it timed out after 0.05 s"),
        (probe("a", gate="never", timeout=0.5, raises="OSError"), "a: it timed out"),
        (group("parallel", "a", sleep("b"), probe("c", gate="x"), timeout=0.05), "a: it timed out"),
        (group("parallel", "a", probe("b", raises="CancelledError")), "b: it failed with"),
        (say("a", "{{ trigger.x }}"), "a: format: "),
        (sleep("a", "{{ flow.id }}"), "a: duration: expected an amount"),
        ({"id": "a", "type": "fail", "errorMessage": "no {{ flow.id }}"}, "a: no flow"),
        ({"id": "a", "type": "assert", "conditions": ["{{ 1 }}", "{{ 0 }}"]}, "a: an assertion"),
        ({"id": "a", "type": "pause", "delay": 0, "behavior": "FAIL"}, "a: nobody resumed it"),
        ({"id": "a", "type": "exit", "state": "FAILED"}, "a: it ended the run as FAILED"),
        (group("forEach", "a", probe("b"), values=[1, None]), "a: value 2 of its list is null"),
        (group("forEach", "a", probe("b"), values="{{ flow.id }}"), "a: values: expected a list"),
    ],
)
def test_the_flow_fails_and_says_why_after(project, task, error):
    project.tasks(task, probe("next"), errors=[probe("told")])
    done = project.execute()
    assert (done.state, done.states["a"], calls(project)[-1]) == ("FAILED", "FAILED", "told")
    assert done.run.error.startswith(error)
    assert "next" not in done.states
    assert all(each.ended for each in done.tasks.values())


def test_each_type_of_retry_has_its_waits():
    def waits(**keys):
        retry = Retry.model_validate({"maxAttempt": 5} | keys)
        return [retry.wait(attempts, attempts) for attempts in range(1, 6)]

    assert waits(interval="PT2S") == [2, 2, 2, 2, None]
    assert waits(type="exponential", maxInterval=10, delayFactor=3) == [1, 3, 9, 10, None]
    assert waits(maxDuration=3) == [1, 1, None, None, None]
    assert all(2 <= each <= 3 for each in waits(type="random", minInterval=2, maxInterval=3)[:4])


def test_the_flows_retry_waits_and_gives_each_attempt_its_time(project):
    project.tasks(probe("a", gate="x", timeout=0.02), retry={"interval": 0.05, "maxAttempts": 3})
    attempts = project.execute().tasks["a"].attempts
    assert [each.state for each in attempts] == ["FAILED"] * 3
    assert all(after.started - before.ended > 0.04 for before, after in pairwise(attempts))


def test_a_key_is_found_in_a_parent_namespace(project):
    put = {"type": "kvSet", "namespace": "a", "key": "k", "value": "v"}
    project.tasks(put, say("got", "{{ kv('k') }} {{ kv('k', 'a.b', false) }}"), namespace="a.b")
    assert project.execute("a.b.flow").outputs["got"] == {"value": "v "}


def test_log_levels(project):
    debug = {"type": "log", "level": "DEBUG"}
    project.tasks(debug | {"message": ["a", 1]}, debug | {"message": "b", "logLevel": "INFO"})
    assert project.execute().log == ["a", "1"]


@pytest.mark.parametrize("package", [f"{CORE}.flow", "io.kestra.core.tasks.flows"])
def test_control_tasks_under_kestras_names(project, package):
    def of(kind, id, **keys):
        return {"id": id, "type": f"{package}.{kind}", **keys}

    project.tasks(probe("h"), id="child")
    project.tasks(
        of("If", "if", condition="{{ 0 }}", then=[probe("no")], **{"else": [probe("a")]}),
        of("Switch", "case", value="{{ 2 }}", cases={"1": [probe("not")], "2": [probe("b")]}),
        of("Switch", "other", value="x", defaults=[probe("c")]),
        of("EachSequential", "each", value='["x"]', tasks=[probe("d")]),
        of("EachParallel", "all", value=[1], tasks=[of("Sequential", "s", tasks=[probe("e")])]),
        of("Parallel", "both", tasks=[of("AllowFailure", "may", tasks=[probe("f")])]),
        of("Dag", "dag", tasks=[{"task": of("Sleep", "nap", duration="PT0S")}]),
        of("WaitFor", "until", condition="{{ true }}", tasks=[probe("g")]),
        of("Subflow", "sub", flowId="child"),
    )
    done = project.execute()
    assert calls(project) == ["a", "b", "c", "d[0]", "e[0]", "f", "g[0]", "h"]
    assert done.outputs["if"] == {"evaluationResult": False}
    assert done.outputs["other"] == {"value": "x", "defaults": True}


def test_nested_loops_know_their_parents(project):
    deep = say("deep", "{{ parent.taskrun.value }}{{ parents[1].taskrun.value }}")
    inner = [
        say("pair", "{{ parent.taskrun.value }}{{ taskrun.value }}{{ taskrun.iteration }}"),
        say("own", "{{ currentEachOutput(outputs.pair).value }}"),
        {"id": "if", "type": "if", "condition": True, "then": [deep]},
    ]
    project.tasks(
        group("forEach", "o", group("forEach", "i", *inner, values=[1, 2]), values=["a", "b"]),
        say("end", "{{ outputs.own.b['2'].value }} {{ outputs.deep.a['2'].value }}"),
    )
    assert project.execute().outputs["end"] == {"value": "b21 2a"}


def test_a_repeated_value_runs_again_and_sees_its_own_outputs(project):
    mine = say("b", "{{ outputs.a[taskrun.value].said }}")
    first = probe("a", say="{{ taskrun.iteration }}")
    project.tasks(group("forEach", "e", first, mine, values=["x", "x", "x"], concurrencyLimit=0))
    outputs = project.execute().outputs
    assert [outputs[f"b[{n}]"]["value"] for n in range(3)] == ["0", "1", "2"]


def test_after_a_failure_those_begun_finish_and_no_more_begin(project):
    slow = group("sequential", "s", sleep("z", 0.2), probe("b"))
    fail = {"id": "a", "type": "fail"}
    project.tasks(group("parallel", "p", fail, slow, probe("c"), concurrent=2))
    assert (project.execute().state, calls(project)) == ("FAILED", ["b"])
    project.tasks(dag("d", [fail], [slow], [probe("c"), "s"], [probe("e"), "a"]))
    assert (project.execute().state, calls(project)) == ("FAILED", ["b", "b"])


def test_a_dag_follows_its_dependencies(project):
    last = probe("c", say="{{ outputs.a.said }}{{ outputs.b.said }}")
    project.tasks(
        dag("d", [last, "b"], [probe("b", say=2), "a"], [probe("a", say=1)], concurrent=1)
    )
    assert project.execute().outputs["c"] == {"said": "12"}


@pytest.mark.parametrize(
    ("rounds", "fails", "state"), [(3, True, "SUCCESS"), (2, False, "SUCCESS"), (2, True, "FAILED")]
)
def test_a_loop_goes_round_until_its_condition_or_its_limit(project, rounds, fails, state):
    keys = {
        "condition": "{{ outputs.a.said == '3' }}",
        "checkFrequency": {"interval": 0, "maxIterations": rounds},
        "failOnMaxReached": fails,
    }
    project.tasks(group("loopUntil", "l", probe("a", say="{{ outputs.l.iterationCount }}"), **keys))
    assert (project.execute().state, len(calls(project))) == (state, rounds)


def leave(id, state):
    return {"id": id, "type": "exit", "state": state}


def test_the_first_exit_in_a_parallel_stops_the_rest(project):
    exits = group("parallel", "p", sleep("z"), leave("x", "WARNING"), leave("y", "FAILED"))
    project.tasks(exits, probe("never"), errors=[probe("no")], **{"finally": [probe("last")]})
    done = project.execute()
    assert (done.state, calls(project)) == ("WARNING", ["last"])
    assert (done.states["p"], done.states["x"]) == ("WARNING", "WARNING")
    assert done.states.get("z", "KILLED") == done.states.get("y", "KILLED") == "KILLED"


def test_an_exit_leaves_only_its_own_part_of_the_flow(project):
    last = [probe("last"), leave("y", "CANCELED"), probe("never")]
    project.tasks(broken("a"), errors=[leave("x", "SUCCESS"), probe("no")], **{"finally": last})
    assert (project.execute().state, calls(project)) == ("CANCELLED", ["a", "last"])


def test_a_subflow_takes_inputs_and_labels_and_gives_outputs(project):
    output = {"id": "next", "type": "INT", "value": "{{ inputs.n + 1 }}"}
    project.tasks(probe("a"), id="child", inputs=[{"id": "n", "type": "INT"}], outputs=[output])
    project.tasks(
        subflow("s", "child", inputs={"n": "{{ 41 }}"}, labels={"b": 2}, inheritLabels=True),
        labels={"a": 1},
    )
    done = project.execute()
    (child,) = project.runs("child")
    assert done.outputs["s"] == {
        "executionId": child.id,
        "state": "SUCCESS",
        "outputs": {"next": 42},
    }
    assert (child.labels, child.parent) == ({"a": "1", "b": "2"}, done.run.id)


@pytest.mark.parametrize(
    ("keys", "state"),
    [({}, "FAILED"), ({"transmitFailed": False}, "SUCCESS"), ({"wait": False}, "SUCCESS")],
)
def test_a_subflow_that_fails(project, keys, state):
    project.tasks(broken("a"), id="child")
    project.tasks(subflow("s", "child", **keys))
    assert project.execute().state == state
    assert [each.state for each in project.runs("child")] == ["FAILED"]


def test_a_retried_subflow_goes_on_where_it_failed(project):
    project.tasks(probe("a"), probe("b", fails=1), id="child")
    project.tasks(subflow("s", "child", retry=TWICE))
    assert (project.execute().state, calls(project)) == ("SUCCESS", ["a", "b", "b"])


def test_a_time_out_kills_the_subflows_below(project):
    project.tasks(sleep("z"), id="grandchild")
    project.tasks(subflow("s", "grandchild"), id="child")
    project.tasks(subflow("s", "child", timeout=1))
    assert project.execute().state == "FAILED"
    assert {each.state for each in project.runs()[1:]} == {"KILLED"}


def test_recursion_ends(project):
    again = subflow("s", "flow", inputs={"n": "{{ inputs.n - 1 }}"}, runIf="{{ inputs.n }}")
    project.tasks(again, inputs=[{"id": "n", "type": "INT"}], concurrency={"limit": 4})
    assert (project.execute(n="3").state, len(project.runs())) == ("SUCCESS", 4)
    assert "would wait for ever" in project.execute(n="4").run.error
    project.tasks(subflow("s", "flow"))
    assert "nested 100 deep" in project.execute().run.error


def test_runs_that_fill_memory_cannot_wait_for_one_more(project, monkeypatch):
    monkeypatch.setattr(share, "MOST_ACTIVE", 3)
    project.tasks(subflow("s", "flow"))
    assert "would wait for ever" in project.execute().run.error


def test_flows_that_wait_for_each_other_under_limits_fail(project):
    first = {"inputs": [{"id": "first", "type": "BOOL"}], "concurrency": {"limit": 1}}
    for name, other in ("ab", "ba"):
        call = subflow("s", other, inputs={"first": False}, runIf="{{ inputs.first }}")
        project.tasks(probe("meet", opens=name, gate=other), call, id=name, **first)
    both = [subflow(name, name, inputs={"first": True}) for name in "ab"]
    project.tasks(group("parallel", "p", *both))
    assert "would wait for ever" in project.execute().run.error
    assert all(each.ended for each in project.runs())


@pytest.mark.parametrize(
    ("task", "why"),
    [
        (subflow("s", "chlid"), "did you mean 'child'"),
        (subflow("s", "child"), "child requires the input 'n'"),
        (subflow("s", "child", inputs={"n": 1, "m": 1}), "child has no input 'm'"),
        (subflow("s", "child", inputs={"n": "x"}), "'n' of child: expected a whole number"),
    ],
)
def test_a_wrong_subflow_is_named_before_anything_runs(project, task, why):
    project.tasks(probe("b"), id="child", inputs=[{"id": "n", "type": "INT"}])
    project.tasks(probe("a"), task)
    with pytest.raises(Invalid, match=rf"flows/flow.json:\d\d?: .*{why}"):
        project.execute()
    assert calls(project) == []


@pytest.mark.parametrize(
    ("behavior", "last"), [("QUEUE", "SUCCESS"), ("CANCEL", "CANCELLED"), ("FAIL", "FAILED")]
)
def test_a_run_beyond_the_limit(project, behavior, last):
    project.tasks(
        probe("a", gate="open"), id="child", concurrency={"limit": 2, "behavior": behavior}
    )
    three = group("forEach", "e", subflow("s", "child", wait=False), values=[1, 2, 3])
    project.tasks(three, sleep("z", 0.1), probe("b", opens="open"))
    project.execute()
    one, two, three = project.runs("child")
    assert [one.state, two.state, three.state] == ["SUCCESS", "SUCCESS", last]
    assert behavior != "QUEUE" or three.started >= min(one.ended, two.ended)


@pytest.mark.parametrize("page", ["tasks.md", "runs.md"])
def test_the_flows_in_the_docs_run(project, page):
    flows = re.findall(r"(?s)```yaml\n(id: (\S+)\n.*?)```", (DOCS / page).read_text())
    for text, name in flows:
        project.write(f"flows/{name}.yaml", text.replace("pauseDuration: P1D", "pauseDuration: 0s"))
    assert {project.execute(name).state for _, name in flows} == {"SUCCESS"}
