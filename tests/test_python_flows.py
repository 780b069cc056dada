"""Flows written in Python: their graphs, values, workers and revisions."""

import json
import re
import subprocess
import sys
import textwrap
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

import headrace
from harness import eventually
from headrace.config.errors import Invalid
from headrace.pyflows import pool, workers
from headrace.service.project import Project

IMPORTS = (
    "from datetime import *; from decimal import Decimal; import logging, os, sys; "
    "from headrace import builtin, connection, context, flow, secret, task, template\n"
)


@pytest.fixture(autouse=True)
def short_lived_servers(monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 1.0)


def write(project, source, name="main"):
    """The source starts on line 2."""
    return project.write(f"flows/{name}.py", IMPORTS + textwrap.dedent(source).lstrip("\n"))


def run(project, source, **inputs):
    write(project, source)
    return project.execute("main", **inputs)


def passed(project, source, **inputs):
    done = run(project, source, **inputs)
    assert done.state == "SUCCESS", done.log
    return done


def values(done):
    return {key: outputs["value"] for key, outputs in done.outputs.items() if "value" in outputs}


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_public_names():
    names = {"Halt", "Outage", "builtin", "connection", "context", "flow", "secret", "task"}
    assert set(headrace.__all__) == {*names, "Failure", "Invalid", "query", "template"}
    assert all(callable(getattr(headrace, name)) for name in headrace.__all__)


def test_importing_the_package_loads_no_library():
    code = "import sys; old = {*sys.modules}; import headrace; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"headrace"}


def test_a_task_is_a_plain_function_outside_a_flow():
    assert headrace.task(retries=1)(lambda n: n + 1)(1) == 2


def test_results_flow_into_arguments_and_arrows_give_order(project):
    done = passed(
        project,
        """
        @task
        def echo(value): return value
        @task
        async def say(word): print(word)
        @flow
        def main():
            first = echo({"k": [1, 2]})
            nested = echo([first["k"][-1], {"all": first}])
            changing = []
            for n in range(2):
                changing.append(n)
                echo.override(id="seen")(changing)
            c, b, a = say("c"), say("b"), say("a")
            [nested, first] >> a >> [b]
            c << b
        main()
        """,
    )
    assert values(done)["echo__1"] == [2, {"all": {"k": [1, 2]}}]
    assert (values(done)["seen"], values(done)["seen__1"]) == ([0], [0, 1])
    assert done.log == ["a", "b", "c"]


def test_options_become_the_keys_of_a_flow(project):
    path = write(
        project,
        """
        from zoneinfo import ZoneInfo
        @task(retries=0, timeout=timedelta(minutes=2))
        def a(): pass
        @task(retry_delay=0.5)
        def b(): pass
        @flow(schedule="0 10 * * *", start_date=datetime(2025, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
              catchup=True, tags=["x"], retries=3, max_active_runs=2, namespace="shop")
        def main(): a() >> b()
        """,
    )
    graph = Project(project.root).find("shop.main")
    assert graph.source == Project(project.root).load(path).source
    (trigger,), flow = graph.triggers, graph.flow
    assert (trigger.cron, trigger.timezone, trigger.catch_up) == ("0 10 * * *", "Asia/Tokyo", "all")
    assert (flow.labels, flow.concurrency.limit, flow.retry.max_attempts) == ({"x": "true"}, 2, 4)
    a, b = graph.nodes["a"].task, graph.nodes["b"].task
    assert (a.retry.max_attempts, a.timeout, b.retry.max_attempts) == (1, 120, 4)


def test_inputs_have_the_types_of_the_parameters(project):
    source = """
        from typing import Literal
        @task
        def show(*values): print(values)
        @flow
        def main(n: int, price: Decimal, days: list[date], ratio=1e-7, note="{{ x }}", on=False,
                 size: Literal[1, 2] = 2, wait=timedelta(hours=1), extra: dict | None = None):
            show(n, price, days, ratio, note, on, size, wait, extra)
    """
    done = passed(project, source, n="7", price="1.10", days='["2025-06-01"]')
    assert done.log == [
        "(7, Decimal('1.10'), [datetime.date(2025, 6, 1)], 1e-07, '{{ x }}', False, 2, "
        "datetime.timedelta(seconds=3600), None)"
    ]
    with pytest.raises(Invalid, match="the input 'n': expected a whole number"):
        project.execute("main", n="x", price="1", days="[]")


def test_text_is_never_rendered(project):
    text = "{{ secret('HOME') }} {% if %} {{{# #} %7B \\' é😀\\"
    done = passed(
        project,
        f"""
        TEXT = {text!r}
        @task
        def echo(value): return value
        @flow
        def main(given: str):
            for each in TEXT, given, echo(TEXT):
                builtin("log", message=each)
                builtin("log", message=template("{{{{ it }}}}", it=each))
            echo(builtin("return", format=TEXT)["value"])
        """,
        given=text,
    )
    assert done.log == [text] * 6
    assert values(done)["echo__1"] == text


def test_the_values_of_a_template_stay_values_in_a_command(project):
    done = passed(
        project,
        """
        @task
        def echo(value): return value
        @flow
        def main():
            command = template("echo {{ a }} {{ b }}", a="1; echo 2", b=echo("$(echo 3)"))
            builtin("shellCommands", commands=[command])
        """,
    )
    assert done.log == ["1; echo 2 $(echo 3)"]


def test_values_come_back_the_same_in_a_restarted_run(project):
    done = run(
        project,
        """
        import dataclasses, pandas, pyarrow
        @dataclasses.dataclass
        class Point: x: int
        VALUES = [
            None, 1.0, -0.0, 1e22, 5e-324, 0.1, 2**63 - 1, -(10**40), float("inf"), "\\0\\ud800",
            (1, [2]), {1: 2}, {3}, b"\\xff", Decimal("1.10"), datetime(2025, 1, 1, 1, 1, 1, 1, UTC),
            {"a": [1.5, True]}, Point(1), "x" * 20_000_000,
        ]
        TABLE = pyarrow.table({"n": [2**62 + 1, None]})
        FRAME = pandas.DataFrame({"n": pandas.array([2**62 + 1, None], "Int64")}, index=["a", "b"])
        @task
        def echo(value): return value
        @task
        def compare(values, table, frame):
            assert os.path.exists("go")
            assert repr(values) == repr(VALUES) and table.equals(TABLE) and frame.equals(FRAME)
        @flow
        def main(): compare([*map(echo, VALUES)], echo(TABLE), echo(FRAME))
        """,
    )
    assert done.run.error == "compare: AssertionError (flows/main.py:16)"
    assert done.outputs["echo__16"] == {"value": {"a": [Decimal("1.5"), True]}}
    project.write("go", "")
    write(project, "@task\ndef other(): 1 / 0\n@flow\ndef main(): other()")
    restarted = project.cli("executions", "restart", done.run.id)
    assert project.execution(done.run.id).state == "SUCCESS", restarted.stdout + restarted.stderr


def test_a_task_is_mapped_over_lists(project):
    done = passed(
        project,
        """
        @task
        def echo(value): return value
        @task(map_limit=2)
        def join(a, b, mark=""): return a, b, mark, context().map_index
        @task
        def show(*results): print(*results)
        @flow
        def main():
            pairs = join.partial(mark=echo("!")).expand(a=echo([None, None]), b=[b"x"])
            show(echo.map(pairs), echo.map(echo([])))
        """,
    )
    assert done.log == ["[(None, b'x', '!', 0), (None, b'x', '!', 1)] []"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("1 if a() else 0", "5: the result of 'a' has no value while the flow is being laid out"),
        ("a(f'{n}')", "5: the input 'n' has no value"),
        ("x, y = a()", "5: the result of 'a' has no value .* .map()"),
        ("a(1, 2)", r"5: a\(\): too many positional arguments"),
        ("a >> a()", "5: >> and << order calls of tasks"),
        ("x = a(); x >> a() >> x", "5: these tasks wait for each other"),
        ("task(lambda: n)()", "5: .* uses the input 'n'; pass that as an argument"),
        ("a.override(timout=1)()", "5: unknown key 'timout'; did you mean 'timeout'"),
        ("a.override(task_id='x')()", "5: there is no option task_id; use id"),
        ("builtin('lgo')", "5: unknown task type 'lgo'; did you mean 'log'"),
        ("import absent", "5: ModuleNotFoundError: No module named 'absent'"),
        ("a(", "5: SyntaxError"),
        ("pass", "4: the flow function calls no task"),
        ("a()\n@flow\ndef second(): a()", "6: a file holds one flow"),
        ("sys.exit(3)", "5: SystemExit: 3"),
        ("os._exit(3)", "1: the process that was loading the file exited with code 3"),
    ],
)
def test_a_mistake_is_named_by_its_line(project, body, error):
    path = write(project, f"@task\ndef a(x=0): pass\n@flow\ndef main(n=1): {body}")
    with pytest.raises(Invalid, match=f"^flows/main.py:{error}") as raised:
        Project(project.root).load(path)
    assert "\n" not in str(raised.value)


def test_a_module_that_hangs_is_named_by_its_line(project, monkeypatch):
    monkeypatch.setattr(workers, "LOAD_SECONDS", 2)
    source = "import time; os.system('echo >> loads')\ntime.sleep(600)\n@flow\ndef main(): pass"
    path = write(project, source)
    for _ in range(2):
        with pytest.raises(Invalid, match=r"main\.py:3: loading took more than 2 s"):
            Project(project.root).load(path)
    assert (project.root / "loads").read_text() == "\n"


def test_a_module_that_fails_to_import_in_a_run_is_imported_again_for_the_retry(project):
    done = passed(
        project,
        """
        with open("loads", "a") as file: file.write(".")
        assert os.path.getsize("loads") != 2, "not now"
        @task(retries=1, retry_delay=0.5)
        def work(): pass
        @flow
        def main(): work()
        """,
    )
    assert done.tasks["work"].attempts[0].error == "AssertionError: not now (flows/main.py:3)"


def test_output_and_the_traceback_are_the_users_own(project):
    done = run(
        project,
        """
        logging.basicConfig()
        @task(retries=1, retry_delay=0)
        async def work():
            print("attempt", context().attempt, end="")
            logging.getLogger("mine").warning("careful")
            os.system("echo from a child >&2")
            {}["missing"]
        @flow
        def main(): work()
        """,
    )
    assert done.run.error == "work: KeyError: 'missing' (flows/main.py:8)"
    assert done.log[:3] == ["attempt 1", "careful", "from a child"]
    assert done.lines[1].level == "WARN"
    assert re.findall(r'File "(.*)"', done.log[3]) == ["flows/main.py"]
    assert '{}["missing"]' in done.log[3]
    assert "attempt 2" in done.log


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("os._exit(0)", "its process exited with code 0 before the function returned"),
        ("sys.exit('no more')", "SystemExit: no more"),
        ("import ctypes; ctypes.string_at(0)", "its process was ended by SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "it may have run out of memory"),
        ("return (n for n in [])", "its return value cannot be stored"),
    ],
)
def test_a_task_that_breaks_fails_alone(project, body, error):
    done = run(project, f"@task\ndef work(): {body}\n@flow\ndef main(): work()")
    assert error in done.run.error
    assert "pyflows" not in "".join(done.log)


LEAVES_A_DAEMON = """
    import subprocess, time
    @task({options})
    def work():
        script = "sleep 600 >/dev/null & echo $!"
        daemon = subprocess.check_output(script, shell=True, start_new_session=True, text=True)
        with open("pids.new", "w") as file:
            file.write(f"{{os.getpid()}} {{daemon}}")
        os.rename("pids.new", "pids")
        time.sleep({seconds})
    @flow(triggers=[{{"type": "webhook", "public": True}}])
    def main(): work()
"""


@pytest.mark.parametrize(("seconds", "error"), [(0, None), (600, "work: it timed out after 4 s")])
def test_no_process_outlives_its_task(project, seconds, error):
    done = run(project, LEAVES_A_DAEMON.format(options="timeout=4", seconds=seconds))
    assert done.run.error == error
    assert all(map(is_gone, (project.root / "pids").read_text().split()))


def test_a_blocked_task_stalls_no_stream_and_dies_with_the_service(project):
    write(project, LEAVES_A_DAEMON.format(options="", seconds=600))
    project.flow({"type": "csv", "path": "out.csv"})
    service = project.serve()
    service.post({}, flow="main")
    eventually((project.root / "pids").exists)
    service.post({"n": 1})
    eventually(lambda: project.csv("out.csv") == [{"n": "1"}])
    children = [each.pid for each in psutil.Process(service.process.pid).children(recursive=True)]
    service.kill()
    pids = [*children, *(project.root / "pids").read_text().split()]
    eventually(lambda: all(map(is_gone, pids)))


def test_a_task_does_not_inherit_the_folder_or_environment_of_the_last(project):
    done = passed(
        project,
        """
        @task
        def meddle(): os.chdir("flows"); os.environ["MEDDLED"] = "1"
        @task
        def look(): print(os.path.isdir("flows"), os.getenv("MEDDLED"))
        @flow
        def main(): meddle() >> look()
        """,
    )
    assert done.log == ["True None"]


def test_secrets_reach_tasks_but_no_log_or_stored_file(project, monkeypatch):
    monkeypatch.setenv("PYTHON_FLOW_KEY", "first-hidden-line\nsecond-hidden-line")
    done = passed(
        project,
        """
        @task
        def fetch(): print(key := secret("PYTHON_FLOW_KEY")); return f"<{key}>", 1
        @task
        def use(pair, key): assert pair == (f"<{key}>", 1) and len(key) == 36; return key
        @flow
        def main(): use(fetch(), secret("PYTHON_FLOW_KEY"))
        """,
    )
    assert done.log == ["***", "***"]
    stored = [path for path in (project.root / ".headrace").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"hidden-line" in path.read_bytes()]


def test_a_call_is_not_taken_for_another_when_the_graph_has_changed(project):
    done = run(
        project,
        """
        @task
        def load(table): print(table)
        @flow
        def main():
            tables = ["b", "a"] if os.path.exists("seen") else ["a", "b"]
            open("seen", "w").close()
            for table in tables: load(table)
        """,
    )
    assert "no longer makes this call" in done.run.error


def test_helpers_are_imported_and_are_not_flows(project):
    project.write("flows/lib/money.py", "from .rates import RATE\ndef double(): return RATE")
    project.write("flows/lib/rates.py", "RATE = 2")
    project.write("flows/unused.py", "raise SystemExit")
    source = """
        import email.message, headrace as h
        NAME = "computed"
        @task
        def work():
            from lib import money
            return money.double()
        @h.flow(id=NAME)
        def main(): work()
    """
    path = write(project, source, "email")
    assert Project(project.root).flow_files() == [path]
    assert values(project.execute("computed")) == {"work": 2}


def test_a_file_is_run_for_its_outline_only_if_it_may_have_sinks(project):
    write(project, "open('ran', 'w')\n@flow\ndef other(): builtin('log', message='')", "other")
    stages = [{"type": "file", "path": "in.csv"}, {"id": "out", "type": "csv", "path": "out.csv"}]
    write(project, f"@flow\ndef main(): builtin('pipeline', id='copy', stages={stages})")
    assert "out" in {sink for _, sink in Project(project.root).owners()}
    assert not (project.root / "ran").exists()


def test_the_service_follows_edits_to_helpers_and_keeps_runs_apart(project):
    project.write("flows/common.py", "WORD = 'old'")
    write(
        project,
        """
        import common
        calls = []
        @task
        def work(): calls.append(1); return [common.WORD, len(calls), context().trigger["body"]]
        @flow(triggers=[{"type": "webhook", "public": True, "wait": True}])
        def main(): work()
        """,
    )
    service = project.serve()

    def result():
        service.post({"n": 1}, flow="main")
        return values(project.execution(project.runs()[-1].id)).get("work")

    assert [result(), result()] == [["old", 1, {"n": 1}]] * 2
    project.write("flows/common.py", "WORD = 'new'")
    eventually(lambda: result() == ["new", 1, {"n": 1}])


def test_a_scheduled_task_knows_its_instant(project):
    write(
        project,
        """
        @task
        def work(): return context().date.isoformat()
        @flow(schedule="0 10 1 1 *", timezone="Asia/Tokyo",
              start_date=date(2024, 1, 1), catchup=True)
        def main(): work()
        """,
    )
    project.serve()
    first = eventually(lambda: project.runs("main", "SUCCESS"))[0]
    assert values(project.execution(first.id)) == {"work": "2024-01-01T10:00:00+09:00"}


def test_a_connection_gives_exact_types(project, db):
    project.write("headrace.yaml", json.dumps({"connections": {"shop": db.url}}))
    db.run(
        "create table t (id bigint unsigned primary key, n bigint, price decimal(9,2), "
        "wide decimal(50,5), at timestamp(6) null, name text, raw blob)"
    )
    passed(
        project,
        """
        from zoneinfo import ZoneInfo
        ROW = dict(id=2**64 - 1, n=2**53 + 1, price=Decimal("1.10"), wide=Decimal("9" * 44 + ".5"),
                   at=datetime(2025, 6, 1, 1, 2, 3, 4, ZoneInfo("Asia/Tokyo")),
                   name="O'B; -- :n \\\\")
        NULLS = dict.fromkeys(ROW) | {"id": 1}
        @task
        async def work():
            shop = connection("shop")
            insert = "insert into t values (:id, :n, :price, :wide, :at, :name, x'ff')"
            assert shop.execute(insert, [ROW, NULLS]) == 2
            try:
                shop.execute(insert, [NULLS | {"id": 2}, ROW])
            except Exception as error:
                assert "Duplicate" in str(error)
            table = shop.query("select * from t where id in :ids", {"ids": [1, 2, ROW["id"]]})
            assert table.to_pylist() == [row | {"raw": b"\\xff"} for row in (NULLS, ROW)], table
            assert shop.query("select * from t where false").schema == table.schema
            frame = shop.query_pandas("select n, price from t order by id")
            assert (frame.n[1], frame.price[1]) == (ROW["n"], ROW["price"])
        @flow
        def main(): work()
        """,
    )


def test_the_examples_in_the_docs_run(project, mysql):
    project.write("headrace.yaml", json.dumps({"connections": {"shop": mysql.url}}))
    mysql.run(
        "create table orders (id int, total decimal(9,2), country text, placed datetime);"
        "create table revenue (country char(2) primary key, total decimal(9,2));"
        "insert into orders values (1, 1.10, 'DE', '2025-01-01'), (2, 2.20, 'DE', '2025-01-01')"
    )
    page = (Path(__file__).parent.parent / "docs/python.md").read_text()
    for number, source in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page)):
        project.write(f"flows/example{number}.py", source)
    last = {"revenue": "DE: 3.30", "squares": "the sum is 14", "export": "2 rows exported"}
    assert len(Project(project.root).flow_files()) == len(last)
    assert {name: project.execute(name).log[-1] for name in last} == last
    assert mysql.run("select * from revenue") == [("DE", Decimal("3.30"))]
