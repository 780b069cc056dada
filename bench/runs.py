"""Flows of tasks: how long one run takes, and how many can be stored."""

import http.client
import json
import sqlite3
import time
from contextlib import closing
from statistics import median
from typing import Any

from .arena import HEADRACE, Arena, WrongOutput
from .files import seconds
from .hooks import CONNECTIONS, HOOK, post_for, serving

CHAINS = 30
WAITING = HOOK | {"wait": True}
PYTHON_CHAIN = f"""
from headrace import flow, task


@task
def step(number):
    return number + 1


@flow(triggers=[{WAITING!r}])
def bench():
    number = 0
    for _ in range(10):
        number = step(number)
"""
TWO_TASKS = [
    {"id": "pick", "type": "return", "format": "{{ trigger.body.order_id }}"},
    {"id": "say", "type": "log", "message": "order {{ outputs.pick.value }}"},
]


def write_flow(arena: Arena, tasks: Any, **keys: Any) -> None:
    arena.clear()
    (flows := arena.folder / "flows").mkdir()
    if isinstance(tasks, str):
        (flows / "bench.py").write_text(tasks)
    else:
        (flows / "bench.json").write_text(json.dumps({"id": "bench", "tasks": tasks, **keys}))


def count_in_state(arena: Arena, rows: str) -> int:
    with closing(sqlite3.connect(arena.folder / ".headrace/state.db", timeout=30)) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def _expect(arena: Arena, rows: str, count: int) -> None:
    if (found := count_in_state(arena, rows)) != count:
        raise WrongOutput(f"there are {found} {rows}, not {count}")


def _chain(kind: str) -> Any:
    if kind == "python":
        return PYTHON_CHAIN
    if kind == "shell":
        return [{"id": f"t{n}", "type": "shellCommands", "commands": ["true"]} for n in range(10)]
    steps = ["1", *(f"{{{{ (outputs.t{n}.value | number) + 1 }}}}" for n in range(9))]
    return [{"id": f"t{n}", "type": "return", "format": each} for n, each in enumerate(steps)]


def chain_rate(arena: Arena, kind: str) -> float:
    """Chains a second, one after another: from a webhook's request to the stored run's end."""
    write_flow(arena, _chain(kind), triggers=[WAITING])
    taken = []
    with serving(arena) as (_, url), closing(http.client.HTTPConnection(url[7:], timeout=60)) as to:
        for _ in range(CHAINS):
            started = time.monotonic()
            to.request("POST", "/hooks/bench", b"{}", {"Authorization": "Bearer bench"})
            to.getresponse().read()
            taken.append(time.monotonic() - started)
    _expect(arena, "runs WHERE state = 'SUCCESS'", CHAINS)
    _expect(arena, "task_runs", CHAINS * (11 if kind == "python" else 10))  # the dag is one more
    return 1 / median(taken)


def webhook_runs(arena: Arena) -> float:
    """Runs a second, from the first request until the last run has ended."""
    write_flow(arena, TWO_TASKS, triggers=[HOOK])
    with serving(arena) as (process, url):
        started = time.monotonic()
        answered, _ = post_for(arena, url)
        process.until(lambda: not count_in_state(arena, "runs WHERE ended IS NULL"))
        taken = time.monotonic() - started
    count = count_in_state(arena, "runs WHERE state = 'SUCCESS'")
    if not answered <= count <= answered + CONNECTIONS:
        raise WrongOutput(f"{count} runs succeeded for {answered} requests")
    _expect(arena, "logs", count)
    return count / taken


def memory_over_runs(arena: Arena) -> dict[str, float]:
    """RSS once so many runs have ended, with the default retention."""
    write_flow(arena, TWO_TASKS, triggers=[HOOK])
    figures, answered = {}, 0
    with serving(arena) as (process, url):
        for name, goal in {"early": 10_000, "middle": 100_000, "late": 200_000}.items():
            while answered < goal:
                answered += post_for(arena, url, seconds=1)[0]
                process.until(lambda: not count_in_state(arena, "runs WHERE ended IS NULL"))
            time.sleep(3.5)
            figures[name] = process.megabytes("VmRSS")
    _expect(arena, "runs WHERE state != 'SUCCESS'", 0)
    return figures


def for_each(arena: Arena, items: int) -> float:
    """Items a second, by the run's own start and end, while `headrace run` shows each."""
    each = {"id": "item", "type": "return", "format": "{{ taskrun.value }}"}
    values = f"{{{{ range(1, {items}) }}}}"
    write_flow(arena, [{"id": "all", "type": "forEach", "values": values, "tasks": [each]}])
    seconds(arena, [HEADRACE, "run", "bench"])
    _expect(arena, "task_runs", items + 1)
    with closing(sqlite3.connect(arena.folder / ".headrace/state.db")) as database:
        (taken,) = database.execute("SELECT ended - created FROM runs WHERE state = 'SUCCESS'")
    return items / taken[0]
