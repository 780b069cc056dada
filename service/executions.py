"""`headrace executions`."""

import shutil
import sys
import time
from argparse import Namespace
from contextlib import closing, suppress
from functools import partial
from sqlite3 import Connection
from typing import Any

from ..config.errors import Invalid, suggest
from ..config.expressions import to_json
from ..config.inputs import resolve_inputs
from ..engine.runs.executor import Executor, lock_name
from ..engine.runs.variables import iso
from ..engine.threads import in_thread
from ..state import queue, runs
from ..state.files import Files
from ..state.records import Run, State, TaskRun
from ..state.store import Store
from ..tasks.waits import Pause
from .attending import DONE, attend, executing, with_files
from .logs import printable
from .progress import LINES_AT_ONCE, duration, print_line
from .project import Project


def _find(name: str, database: Connection) -> Run:
    latest = runs.search(database, name, limit=1)
    if run := runs.find(database, latest[0].id if latest else name):
        return run
    raise Invalid(f"there is no run '{name}', and no flow of that name has one")


def _when(seconds: float | None) -> str | None:
    return None if seconds is None else iso(seconds)


def describe(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "flow": run.flow,
        "revision": run.revision,
        "state": run.state.value,
        "created": iso(run.created),
        "started": _when(run.started),
        "ended": _when(run.ended),
        "triggerId": run.trigger_id,
        "parent": run.parent,
        "labels": run.labels,
        "error": run.error,
    }


def _describe_task(record: TaskRun) -> dict[str, Any]:
    attempts = [
        {"started": iso(each.started), "ended": _when(each.ended), "state": each.state.value}
        | {"error": each.error}
        for each in record.attempts
    ]
    known = {"key": record.key, "task": record.task, "values": record.values}
    return known | {"state": record.state.value, "attempts": attempts, "outputs": record.outputs}


async def list_runs(project: Project, arguments: Namespace) -> int:
    for state in set(arguments.state).difference(State):
        raise Invalid(f"there is no state {state}; {suggest(state, State.__members__)}")
    with closing(Store(project.state_folder)) as store:
        found = await store.read(
            partial(runs.search, flow=arguments.flow, states=arguments.state, limit=arguments.limit)
        )
    width = max((len(run.flow) for run in found), default=0)
    for run in found:
        line = (
            f"{run.id}  {run.flow:<{width}}  {run.state:<9}  {iso(run.created)[:19]}Z  "
            f"{duration(run.started, run.ended):>9}  {run.trigger_id or '-'}  "
            f"{(run.error or '')[:100]}"
        )
        print(to_json(describe(run)).decode() if arguments.json else printable(line.rstrip()))
    if not found:
        scope = f" of a flow '{arguments.flow}'" if arguments.flow else ""
        print(f"There are no{' such' if arguments.state else ''} runs{scope}.", file=sys.stderr)
    return DONE


async def show_run(project: Project, arguments: Namespace) -> int:
    with closing(Store(project.state_folder)) as store:
        run = await store.read(partial(_find, arguments.id))
        records = await store.read(partial(runs.task_runs, run=run))
    records.sort(key=lambda each: each.created)
    fields = describe(run) | {"trigger": run.trigger, "inputs": run.inputs, "outputs": run.outputs}
    if arguments.json:
        history = [{"state": state.value, "time": iso(at)} for state, at in run.history]
        tasks = [*map(_describe_task, records)]
        print(to_json(fields | {"history": history, "tasks": tasks}).decode())
        return DONE
    for key, value in fields.items():
        if value:
            print(printable(f"{key:<10} {_short(value)}"))
    depths: dict[str | None, int] = {None: 0}
    for record in records:
        indent = "  " * depths.setdefault(record.key, depths.get(record.parent, 0) + 1)
        value = f" ({_short(record.values[-1], 40)})" if record.values else ""
        took = duration(record.created, record.ended)
        print(printable(f"{indent}{record.key}{value}  {record.state}  {took}".rstrip()))
        for number, attempt in enumerate(record.attempts, 1):
            if attempt.error:
                print(printable(f"{indent}  attempt {number}: {attempt.error}"))
        if record.outputs:
            print(printable(f"{indent}  outputs: {_short(record.outputs)}"))
    return DONE


def _short(value: Any, most: int = 500) -> str:
    text = value if isinstance(value, str) else to_json(value).decode()
    return text if len(text) <= most else f"{text[:most]}…"


async def logs_run(project: Project, arguments: Namespace) -> int:
    with closing(Store(project.state_folder)) as store:
        run, seen = await store.read(partial(_find, arguments.id)), 0
        while page := await store.read(
            partial(runs.logs, run=run, after=seen, limit=LINES_AT_ONCE)
        ):
            seen = page[-1].change
            for line in page:
                if arguments.task not in (None, line.task, line.task.partition("[")[0]):
                    continue
                if arguments.json:
                    print(to_json(line._asdict() | {"time": iso(line.time)}).decode())
                else:
                    print_line(line)
    return DONE


async def print_file(project: Project, arguments: Namespace) -> int:
    with Files(project.state_folder).find(arguments.uri).open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
    return DONE


async def follow_run(project: Project, arguments: Namespace) -> int:
    async with executing(project) as executor:
        run = await executor.store.read(partial(_find, arguments.id))
        if not run.ended and not executor.store.is_locked_elsewhere(lock_name(run.flow)):
            print("No process is executing this run; headrace serve would.", file=sys.stderr)
        return await attend(executor, run.id, kills=False)


async def kill_run(project: Project, arguments: Namespace) -> int:
    async with executing(project) as executor:
        run = await executor.store.read(partial(_find, arguments.id))
        if run.ended:
            raise Invalid(f"the run {run.id} has already ended as {run.state}")
        await executor.kill(run.id)
        print(f"The run {run.id} has ended as {(await executor.ended(run.id)).state}.")
        await executor.settled()
    return DONE


async def restart_run(project: Project, arguments: Namespace) -> int:
    async with executing(project) as executor:
        store = executor.store
        run = await store.read(partial(_find, arguments.id))
        if run.refusal:
            raise Invalid(f"the run {run.id} could never start, and would not now: {run.refusal}")
        with suppress(Invalid):  # its file may be gone
            await executor.current(run.flow)
        if executor.flows.is_disabled(run.flow):
            raise Invalid(f"the flow '{run.flow}' is disabled")
        revision = (await executor.current(run.flow)).revision if arguments.latest else None
        since = await store.read(partial(runs.last_change, run=run))
        if not await store.write(partial(queue.restart, id=run.id, revision=revision)):
            raise Invalid(f"the run {run.id} is {run.state}, so there is nothing to restart")
        executor.take(run.flow)
        return await attend(executor, run.id, since)


async def resume_run(project: Project, arguments: Namespace) -> int:
    async with executing(project) as executor:
        store = executor.store
        run = await store.read(partial(_find, arguments.id))
        record = _paused(run, await store.read(partial(runs.task_runs, run=run)), arguments.task)
        inputs = await _checked(executor, run, record, dict(arguments.input))
        since = await store.read(partial(runs.last_change, run=run))
        payload = {"inputs": inputs, "time": time.time()}
        if not await store.write(lambda db: queue.send(db, run, record.resume_address, payload)):
            raise Invalid(f"the run {run.id} has just been resumed")
        executor.take(run.flow)
        return await attend(executor, run.id, since, kills=False)


def _paused(run: Run, records: list[TaskRun], key: str | None) -> TaskRun:
    paused = {each.key: each for each in records if each.state is State.PAUSED}
    if not paused or run.ended:
        raise Invalid(f"the run {run.id} is {run.state}, not paused")
    if key is None and len(paused) == 1:
        return next(iter(paused.values()))
    if key not in paused:
        raise Invalid(f"say which pause with --task: {', '.join(paused)}")
    return paused[key]


async def _checked(
    executor: Executor, run: Run, record: TaskRun, given: dict[str, str]
) -> dict[str, Any]:
    """Defaults are left to the run, since they may use its outputs."""
    pause = (await executor.graph_of(run.flow, run.revision)).nodes[record.task].task
    assert isinstance(pause, Pause)
    inputs = await in_thread(with_files, pause.on_resume, given, executor.files, run.id)
    resolve_inputs([each.as_far_as_given() for each in pause.on_resume], inputs, {})
    return inputs
