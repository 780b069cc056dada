"""A command that stays with a run.

The service executes the run if it is up. Otherwise the command does, until the run has ended.
"""

import asyncio
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from ..config.errors import HeadraceError, Invalid
from ..config.expressions import ExpressionError
from ..config.inputs import FILE_SCHEME, Input
from ..engine.runs.executor import Executor
from ..engine.runs.graph import Graph
from ..engine.runs.starter import Starter
from ..engine.threads import in_thread
from ..state.files import Files
from ..state.records import PASSED, State, new_run_id
from ..state.store import Store
from .catalog import Catalog
from .progress import Progress
from .project import Project
from .subflows import subflow_problems

DONE, FAILED = 0, 1
REFRESH_SECONDS = 0.1
PRUNE_SECONDS = 0.1


@asynccontextmanager
async def executing(project: Project) -> AsyncIterator[Executor]:
    with closing(Store(project.state_folder)) as store:
        await store.read(lambda _: None)
        executor = Executor(Catalog(project), store, serving=False)
        try:
            async with asyncio.TaskGroup() as tasks:
                dispatching = tasks.create_task(executor.run())
                yield executor
                dispatching.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await executor.drain(project.settings.drain_timeout)


def with_files(
    declared: Sequence[Input], given: Mapping[str, Any], files: Files, run_id: str
) -> dict[str, Any]:
    """On the command line, a FILE is a path. The run gets a copy."""
    values = dict(given)
    for name in (each.id for each in declared if each.type == "FILE" and each.id in given):
        if not values[name].startswith(FILE_SCHEME):
            if not (path := Path(values[name])).is_file():
                raise Invalid(f"the input '{name}': there is no file {path}")
            copy = files.new(run_id, path.name)
            shutil.copyfile(path, copy.path)
            files.sync([copy])
            values[name] = copy.uri
    return values


async def start(
    executor: Executor, graph: Graph, given: Mapping[str, Any], labels: Mapping[str, str]
) -> str:
    if graph.flow.disabled:
        raise Invalid(f"the flow '{graph.flow.name}' is disabled")
    if problems := await in_thread(subflow_problems, graph, executor.flows.current):
        raise Invalid("\n".join(problems))
    await executor.register(graph)
    id = new_run_id()
    inputs = await in_thread(with_files, graph.flow.inputs, given, executor.files, id)
    run = await in_thread(Starter(executor, graph).new_run, inputs, labels, id)
    try:
        await executor.start(run)
    except ExpressionError as error:
        raise Invalid(f"an input or a label cannot be stored: {error}") from None
    return id


async def run_graph(
    project: Project, graph: Graph, given: Mapping[str, str], labels: Mapping[str, str]
) -> int:
    async with executing(project) as executor:
        status = await attend(executor, await start(executor, graph, given, labels))
        with suppress(HeadraceError, OSError):  # the run's own status is what counts
            await executor.prune(PRUNE_SECONDS)
        return status


async def attend(executor: Executor, id: str, since: int = 0, kills: bool = True) -> int:
    """Show a run's changes until it ends. With `kills`, Ctrl-C kills it unless it is paused."""
    progress, interrupts = Progress(executor.store, id, since), asyncio.Queue[None]()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, interrupts.put_nowait, None)
    ending, interrupted = asyncio.create_task(executor.ended(id)), False
    try:
        while (run := await progress.show()).ended is None:
            if not interrupted:
                await asyncio.wait([ending], timeout=REFRESH_SECONDS)
                interrupted = not interrupts.empty()  # acted on once the run has been read afresh
            else:
                interrupts.get_nowait()
                if not kills or run.state is State.PAUSED:
                    print(f"The run {id} is left {run.state}.", file=sys.stderr)
                    return FAILED
                print("Killing the run; interrupt again to leave now.", file=sys.stderr)
                await executor.kill(id)
                kills = interrupted = False
        # Subflows that it did not wait for, runs that a crash had left, and other commands' runs.
        if others := executor.live_runs:
            print(f"This command is executing other runs too: {others}.", file=sys.stderr)
        rest = [asyncio.create_task(each) for each in (executor.settled(), interrupts.get())]
        for task in (await asyncio.wait(rest, return_when=asyncio.FIRST_COMPLETED))[1]:
            task.cancel()
    finally:
        ending.cancel()
    return DONE if run.state in PASSED else FAILED
