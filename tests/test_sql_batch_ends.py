"""No result depends on where batches end, through every transform."""

import random

import pytest

from harness import Project
from test_sql import OUT, sql

VALUES = [
    *("1", "-7", "0", "2.5", "0.125", "1.50", "1e3", "0.30000000000000004", "9007199254740993"),
    *("18446744073709551615", "null", "true", '"007"', '"12.50"', '"abc"', '""', '"2025-06-01"'),
    *('"2025-06-01T10:00:00+02:00"', '"2025-06-01 10:00:00"', "[1,2.5]", '{"k":1.25}', "[]"),
]
FUNCTIONS = """
import datetime, pyarrow.compute as pc

def record(r):
    if r.get("a") == 0:
        return None
    odd = datetime.datetime(2025, 6, 1, 10) if r["id"] % 3 else r.get("b")
    return [r | {"c": odd}] * (1 + r["id"] % 2)

def batch(table):
    ids = table["id"]
    return table.set_column(0, "id", pc.if_else(pc.less(ids, 12), ids, pc.negate(ids)))
"""


def python(name):
    return {"type": "python", "function": f"steps.py:{name}", "per": name}


def sink(name="out"):
    columns = ["id", "a", "b", "c", "d"]
    return OUT | {"id": name, "path": f"{name}.csv", "columns": columns}


PIPELINES = {
    "arithmetic": [sql("select *, a * b as c, a || '' as d from rows"), sink()],
    "choices": [sql("select id, coalesce(a, b) a, a = b as b, greatest(a, 1) c from rows"), sink()],
    "nested": [sql("select id, a.k * 2 a, len(b) b, year(b) c from rows"), sink()],
    "items": [sql("select id, n + 1 as c from rows left join unnest(a) u(n) on true"), sink()],
    "chain": [
        sql("select id, a + 1 as a, b from rows"),
        sql("select *, a * 3 as c from rows union all by name select id, 1 d from rows"),
        sink(),
    ],
    "python": [python("record"), python("batch"), sql("select *, a + id d from rows"), sink()],
    "route": [
        {"type": "validate", "required": "a", "rules": ["b is null or b <> 'abc'"]},
        {
            "type": "route",
            "branches": [
                {"when": "a > 1", "pipeline": [sink()]},
                {"otherwise": True, "pipeline": [python("record"), sink("rest")]},
            ],
        },
    ],
}


def drifting_records(chance):
    usual = {}
    for number in range(30):
        for name in "ab":
            if name not in usual or chance.random() < 0.3:
                usual[name] = chance.sample([*VALUES, *VALUES[:6], None], 2)
        fields = {"id": number} | {name: chance.choice(each) for name, each in usual.items()}
        yield "{" + ",".join(f'"{k}":{v}' for k, v in fields.items() if v is not None) + "}"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PIPELINES)
def test_results_do_not_depend_on_where_batches_end(tmp_path, name, seed):
    chance = random.Random(f"{name} {seed}")
    records = list(drifting_records(chance))

    def outcome(folder, cuts, restart=30):
        project = Project(tmp_path / folder)
        project.write("steps.py", FUNCTIONS)
        project.flow(*PIPELINES[name], deadLetters={"maxRatio": 1})
        project.push(*records[:restart], cuts=cuts)
        project.push(*records[restart:])
        letters = sorted((letter.raw, letter.stage) for letter in project.letters())
        return project.csv("out.csv"), project.csv("rest.csv"), letters

    whole = outcome("whole", [])
    assert any(whole)
    assert outcome("single", range(30)) == whole
    assert outcome("some", chance.sample(range(15), 3), restart=15) == whole
