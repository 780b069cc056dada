"""A chain of ten trivial tasks, run by Airflow's scheduler."""

import shutil
import subprocess
from functools import partial

import servers

from . import GIVE_UP_SECONDS, WORK, environments
from .arena import PEERS, Arena, WrongOutput
from .hooks import answers

HOME = WORK / "airflow"
SERVICES = (
    "airflow api-server --host 127.0.0.1 --port $API_PORT --apps execution --workers 1 & "
    "airflow scheduler --skip-serve-logs & wait"
)
RUNS = 3
"""The fastest counts."""
RESULTS = (
    "SELECT value FROM xcom_v2 JOIN task_instance ON task_instance.id = task_instance_id "
    "WHERE run_id = '{}'"
)
ENDED = "SELECT start_date, end_date FROM dag_run WHERE run_id = '{}' AND end_date IS NOT NULL"


def _settings(database: str, port: int, tuned: bool) -> dict[str, str]:
    programs = environments.python("airflow").parent
    settings = {
        "DATABASE__SQL_ALCHEMY_CONN": database.replace("mysql:", "mysql+mysqldb:"),
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__PARALLELISM": "16",  # a finished task may hold its slot for five more seconds
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "API_AUTH__JWT_SECRET": "only for this benchmark, which runs on loopback".ljust(64, "."),
    }
    if tuned:  # by default it sleeps for a second whenever it has found nothing to do
        settings["SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME"] = "0.01"
    return {f"AIRFLOW__{name}": value for name, value in settings.items()} | {
        "AIRFLOW_HOME": str(HOME),
        "API_PORT": str(port),
        "PATH": f"{programs}:/usr/bin:/bin",
    }


def _command(settings: dict[str, str], *words: str) -> None:
    command = ["airflow", *words]
    subprocess.run(command, env=settings, check=True, capture_output=True, timeout=GIVE_UP_SECONDS)


def chain_rate(arena: Arena, tuned: bool = True) -> float:
    """Chains a second, one after another, by the start and the end that Airflow records."""
    settings = _settings(arena.url, port := servers.free_port(), tuned)
    arena.clear()
    arena.sql("DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", "USE bench")
    shutil.rmtree(HOME, ignore_errors=True)
    (HOME / "dags").mkdir(parents=True)
    shutil.copy(PEERS / "airflow_chain.py", HOME / "dags")
    _command(settings, "db", "migrate")
    _command(settings, "dags", "reserialize")
    taken = []
    with arena.running(["sh", "-c", SERVICES], settings) as process:
        process.until(lambda: answers(f"http://127.0.0.1:{port}/execution/health"), 0.5)
        for name in map("run{}".format, range(RUNS)):
            _command(settings, "dags", "trigger", "chain", "--run-id", name)
            ((start, end),) = process.until(partial(arena.sql, ENDED.format(name)), 0.5)
            results = arena.sql(RESULTS.format(name))
            if sorted(int(value) for (value,) in results) != [*range(1, 11)]:
                raise WrongOutput(f"its tasks gave {results}:\n{process.log.read_text()[-3000:]}")
            taken.append((end - start).total_seconds())
    return 1 / min(taken)
