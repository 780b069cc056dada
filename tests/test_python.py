"""A user's function, per record and per batch."""

import textwrap

import pytest

from headrace.config.errors import Halt, Invalid, Outage
from test_sql import OUT, reasons, written


def use(project, body, per="record", sink=OUT):
    imports = "import datetime, decimal, pathlib, pyarrow as pa, pyarrow.compute as pc\n"
    code = textwrap.indent(textwrap.dedent(body), "    ")
    project.write("steps.py", f"{imports}def step(given):\n{code}\n")
    project.flow({"type": "python", "function": "steps.py:step", "per": per}, sink)


def test_a_record_may_be_changed_dropped_or_multiplied(project):
    use(project, """return [None, given | {"n": 9}, [given, given], []][given["n"]]""")
    project.push(*({"n": n} for n in range(4)))
    assert written(project) == ["9", "2", "2"]


def test_a_generator_may_reuse_its_dict(project):
    use(project, """for given["n"] in range(3):\n    yield given""")
    project.push({"n": 0})
    assert written(project) == ["0", "1", "2"]


def test_numbers_are_exact(project):
    use(project, """return {"n": given["n"] * 2, "class": type(given["n"]).__name__}""")
    project.push(*(f'{{"n":{n}}}' for n in (2**64 - 1, "98765432109876543.21", "0.00000005")))
    assert written(project) == [
        f"{2**65 - 2}|int",
        "197530864219753086.42|Decimal",
        "0.00000010|Decimal",
    ]


def test_a_csv_cell_is_a_number_only_where_that_loses_nothing(project):
    project.write("in.csv", "a,b,c\n007,1.50,12E3\n")
    project.write("steps.py", "def step(r):\n    return {k: repr(v) for k, v in r.items()}")
    stage = {"type": "python", "function": "steps:step"}
    project.flow({"type": "file", "path": "in.csv"}, stage, OUT, triggers=[])
    project.run()
    assert written(project) == ["'007'|Decimal('1.50')|'12E3'"]


def test_times_and_bytes_are_spelled_alike_beside_other_values(project):
    use(
        project,
        """
        moment = datetime.datetime.fromisoformat("2025-06-01T23:30:00.250-05:00")
        return [{"v": v} for v in (moment, moment.replace(tzinfo=None), moment.date(), b"\\xff", 1)]
        """,
    )
    project.push({})
    assert written(project) == [
        "2025-06-02T04:30:00.25Z",
        "2025-06-01 23:30:00.25",
        "2025-06-01",
        "ff",
        "1",
    ]


def test_an_exception_is_a_dead_letter_with_no_partial_rows(project):
    use(project, """yield given\nyield {"n": 6 // given["n"]}""")
    project.push({"n": 2}, {"n": 0}, {"n": 6})
    assert written(project) == ["2", "3", "6", "1"]
    assert reasons(project) == [
        "ZeroDivisionError: integer division or modulo by zero (steps.py:4)"
    ]


@pytest.mark.parametrize(
    "value", ["float('nan')", "[decimal.Decimal('inf')]", "object()", "'\\ud83e'"]
)
def test_a_value_that_cannot_be_stored_is_a_dead_letter(project, value):
    use(project, f"""return {{"v": {value} if given["bad"] else None, "n": 1}}""")
    project.push({"bad": False}, {"bad": True})
    assert written(project) == ["~|1"]
    assert "cannot be stored" in reasons(project)[0]


@pytest.mark.parametrize("per", ["record", "batch"])
def test_an_outage_makes_no_dead_letter(project, per):
    use(project, """pathlib.Path(__file__).with_name("service").read_text()\nreturn given""", per)
    with pytest.raises((Outage, Halt), match="FileNotFoundError"):
        project.push({"n": 1})
    project.write("service", "up")
    project.push()
    assert (written(project), project.letters()) == (["1"], [])


@pytest.mark.parametrize(
    ("per", "body", "reason"),
    [
        ("record", "return misspelled", "NameError"),
        ("record", "return 5", "must return a dict"),
        ("record", "raise SystemExit", "SystemExit"),
        ("batch", "return given.drop_columns('_origin')", "_origin"),
        ("batch", "return given.set_column(1, '_origin', [[7]])", "_origin"),
    ],
)
def test_a_broken_function_stops_the_flow(project, per, body, reason):
    use(project, body, per)
    with pytest.raises(Halt, match=reason):
        project.push({"n": 1})
    assert project.letters() == []


def test_a_misspelled_function_is_found_without_running_the_file(project):
    project.write("steps.py", "raise SystemExit\ndef tidy(r): pass")
    project.flow({"type": "python", "function": "steps.py:tidi"}, OUT)
    with pytest.raises(Invalid, match=r"no function 'tidi'.*tidy"):
        project.run()


def test_a_batch_may_be_filtered_multiplied_and_reordered(project):
    body = """
        kept = given.filter(pc.field("n") > 1).sort_by([("n", "descending")])
        return pa.concat_tables([kept, kept])
    """
    use(project, body, "batch")
    project.push({"n": 1}, {"n": 2}, {"n": 3})
    assert written(project) == ["2", "2", "3", "3"]


def test_a_batch_has_exact_numbers_and_keeps_what_it_leaves_alone(project):
    body = """return given.append_column("m", pc.negate(given["n"]))"""
    use(project, body, "batch")
    project.push('{"n":98765432109876543.21}', '{"n":1.5}', f'{{"n":{2**64 - 1}}}')
    assert written(project) == [
        "98765432109876543.21|-98765432109876543.21",
        "1.5|-1.50",
        f"{2**64 - 1}|-{2**64 - 1}",
    ]


def test_the_row_that_fails_a_batch_is_found(project):
    use(project, """return given.append_column("m", pc.divide(6, given["n"]))""", "batch")
    project.push(*({"n": n} for n in (1, 2, 0, 3)))
    assert written(project) == ["1|6", "2|3", "3|2"]
    assert [letter.raw for letter in project.letters()] == [b'{"n": 0}']


@pytest.mark.parametrize("per", ["record", "batch"])
def test_absent_fields_stay_absent(project, mysql, per):
    use(project, "return given", per, mysql.sink(key="id", mode="patch"))
    project.push({"id": 1, "city": "Turku", "tel": "555"}, {"id": 1, "tel": None})
    assert mysql.run("SELECT id, city, tel FROM t") == [(1, "Turku", None)]
