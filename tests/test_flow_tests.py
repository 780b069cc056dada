"""`headrace test`, its comparisons, the pytest plugin, and the examples in their manual."""

import json
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator

from headrace.config.document import Document
from headrace.config.expressions import to_json
from headrace.config.model import with_numbers
from headrace.service.cli import execute
from headrace.service.trials.cases import suite_schema
from headrace.service.trials.matching import Rules

MANUAL = (Path(__file__).parent.parent / "docs" / "testing.md").read_text()


@pytest.fixture
def example(project):
    for text, name in re.findall(r"(?ms)^```\w+\n(# (\S+)\n.*?)^```", MANUAL):
        project.write(name, text)
    return project


@pytest.fixture
def command(example, capsys, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*words):
        status = execute(["-C", str(example.root), "test", *words])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_the_manuals_examples_pass_and_fail_as_it_says(example, command):
    status, printed = command()
    assert (status, printed[:8]) == (0, "5 passed"), printed
    validator = Draft202012Validator(suite_schema())
    for path in example.root.glob("tests/*.yaml"):
        validator.validate(json.loads(to_json(with_numbers(Document(path, "").data))))
    assert not validator.is_valid({"flow": "a", "tests": [{"name": "a", "expect": {"row": {}}}]})

    path = example.root / "tests/orders.yaml"
    path.write_text(path.read_text().replace("39.80", "39.90"))
    example.write("tests/broken.yaml", "flow: [\x1b")
    report = example.root / "reports/junit.xml"
    status, printed = command("-k", "TOTALS", "-k", "tombstone", "--junit", str(report))
    assert status == 2
    assert re.search(r"(?s)```text\n(.*?)```", MANUAL)[1] in printed
    suites = ElementTree.parse(report).getroot()
    assert [suites.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "expected 39.90" in suites.find("*/testcase/failure").get("message")
    assert command("tests/orders.yaml")[0] == 1
    assert command("tests/orders.yaml", "-k", "no such name")[0] == 2


def test_pytest_runs_the_manuals_examples_and_loads_little_until_then(example):
    example.write(
        "tests/test_a_light_start.py",
        "import sys\n"
        "def test_light():\n"
        "    assert not {'pydantic', 'pyarrow', 'duckdb'} & set(sys.modules)\n",
    )

    def run(*words):
        plugin = ["--disable-plugin-autoload", "-p", "headrace.testing.fixtures"]
        words = [sys.executable, "-m", "pytest", "-q", *plugin, *words]
        return subprocess.run(words, cwd=example.root, capture_output=True, text=True).stdout

    assert "5 passed" in (printed := run()), printed
    assert "2 passed" in (printed := run("--headrace", "tests/rates.yaml")), printed


FETCHED = "fetch: {outputs: {body: 1}}"
NONE = "expect: {deadLetters: []}"


@pytest.mark.parametrize(
    ("flow", "keys", "message"),
    [
        ("orders", "expect: {}", "this test expects nothing"),
        ("orders", "expect: {rows: {}, order: any}", "this test expects nothing"),
        ("orders", "expect: {row: {}}", "unknown key 'row'; did you mean 'rows'?"),
        ("orders", "expect: {rows: {shp: []}}", "no sink 'shp'; did you mean 'shop'?"),
        ("orders", "expect: {rows: {shop/x: []}}", "no child table 'x'"),
        ("orders", "expect: {state: SUCCESS}", "'state' is for a flow of tasks"),
        ("orders", "expect: {error: {$contain: a}}", "did you mean '$contains'?"),
        ("orders", "expect: {error: {$matches: (}}", "no regular expression"),
        ("orders", f"given: {{text: a, records: [1]}}, {NONE}", "give one of: records, text"),
        ("orders", f"given: {{file: no.csv}}, {NONE}", "there is no file no.csv"),
        ("orders", f"given: {{tables: {{sop: []}}}}, {NONE}", "did you mean 'shop'?"),
        ("orders", f"given: {{tables: {{shop: [{{a: 1}}]}}}}, {NONE}", "cannot hold this"),
        ("orders", f"given: {{messages: [{{text: a, topic: b}}]}}, {NONE}", "not read the topic"),
        ("order", NONE, "did you mean 'orders'?"),
        ("rates", "expect: {tasks: {alrm: NOT_RUN}}", "did you mean 'alarm'?"),
        ("rates", "expect: {calls: {alrm: []}}", "did you mean 'alarm'?"),
        ("rates", f"given: {{tasks: {{fech: {{}}}}}}, {NONE}", "did you mean 'fetch'?"),
        ("rates", f"given: {{tasks: {{fetch: {{run: true}}}}}}, {NONE}", "'run' is for scripts"),
        ("rates", f"given: {{inputs: {{bas: a}}}}, {NONE}", "did you mean 'base'?"),
    ],
)
def test_a_wrong_test_is_refused_with_its_place(example, command, flow, keys, message):
    example.write("tests/a.yaml", f"tests:\n  - {{name: a, flow: {flow}, {keys}}}\n")
    status, printed = command("tests/a.yaml")
    assert status == 2
    assert re.search(rf"tests/a.yaml:2: .*{re.escape(message)}", printed), printed


@pytest.mark.parametrize(
    ("flow", "keys", "message"),
    [
        ("orders", "given: {records: [x]}, expect: {rows: {shop: []}}", "dead letter 1 is not"),
        ("orders", "expect: {deadLetters: [{field: a}]}", "there is no such dead letter"),
        ("orders", "expect: {error: a}", "expected an error, but there was none"),
        (
            "rates",
            f"given: {{tasks: {{{FETCHED}}}}}, expect: {{calls: {{note: []}}}}",
            "really ran",
        ),
        ("rates", "expect: {state: FAILED}", "'fetch' (httpRequest) has no stand-in for USD"),
        ("rates", f"given: {{tasks: {{fetch: {{fail: x}}, alarm: }}}}, {NONE}", "ended as FAILED"),
        ("rates", "given: {tasks: {fetch: {outputs: {body: 1}}}}, expect: {logs: [z]}", "USD is 1"),
    ],
)
def test_what_goes_unexpected_fails(example, command, flow, keys, message):
    example.write("tests/a.yaml", f"tests:\n  - {{name: a, flow: {flow}, {keys}}}\n")
    status, printed = command("tests/a.yaml")
    assert status == 1
    assert message in printed


def test_numbers_of_any_length_and_expressions_are_taken_as_written(example, command):
    example.flow({"type": "log"}, id="plain")
    row = f"{{n: {'9' * 40}, f: 0.{'1' * 40}, t: '{{{{ a }}}}'}}"
    given = f"flow: plain\ntests:\n  - name: a\n    given: {{records: [{row}]}}\n"
    example.write("tests/a.yaml", f"{given}    expect: {{rows: {{log: [{{}}]}}}}")
    printed = command("tests/a.yaml")[1]
    assert re.findall("it is (.*)", printed) == ["9" * 40, f"0.{'1' * 40}", '"{{ a }}"']


@pytest.mark.parametrize(
    ("expected", "actual", "agree"),
    [
        ("007", 7, False),
        (7, "7", False),
        (1, True, False),
        (Decimal("1.10"), Decimal("1.1"), True),
        (Decimal(f"0.{'1' * 40}"), Decimal(f"0.{'1' * 39}2"), False),
        ({"a": None}, {}, False),
        ({}, {"a": None}, False),
        ("", None, False),
        ({"a": "$absent"}, {}, True),
        ({"a": "$absent"}, {"a": None}, False),
        ({"a": "$any"}, {}, False),
        ({"$is": "$any"}, "other", False),
        ({"$contains": {"a": 1}}, {"a": 1, "b": 2}, True),
        ({"$contains": 2}, [1, 2], True),
        ({"$matches": "^a.$"}, "abc", False),
    ],
)
def test_values_are_compared_exactly(expected, actual, agree):
    assert Rules().agree(expected, actual) is agree


def test_rows_are_paired_before_their_fields_are_compared():
    def differences(expected, actual, ordered=False):
        return [*Rules().of_lists(expected, actual, (), "row", ordered)]

    a, b, c = ({"id": n, "v": "x"} for n in range(3))
    assert differences([a | {"id": "$any"}, a | {"v": "$any"}], [a, b]) == []
    assert differences([a, a], [a]) == [((1,), 'there is no such row: {"id":0,"v":"x"}')]
    assert differences([b, c], [a, b, c], True) == [((), 'row 1 is not expected: {"id":0,"v":"x"}')]
    assert differences([b, a], [a, b], True) == [((0,), "this is row 2; only the order differs")]
    assert differences([c, a | {"v": "y"}], [a, c]) == [((1, "v"), 'expected "y", got "x"')]
