"""Running a flow in a process that dies, with no clean-up, after its nth effect on the world."""

import multiprocessing
import os
from itertools import count

from harness import Project
from headrace.connections.mysql.client import Client
from headrace.sinks.csv.parts import Folder
from headrace.state.store import Store

KILLED = 137
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [__name__, "headrace.sinks.mysql.writer", "headrace.service.attending", "aiokafka", "pytest"]
)


def survives(project, step, action):
    """Call `action(project)` in another process. False if it died at that step."""
    process = _processes.Process(target=_run, args=(project, step, action))
    process.start()
    process.join(60)
    assert process.exitcode in (0, KILLED)
    return process.exitcode == 0


def _run(project: Project, fatal, action):
    steps = count(1)

    def tick(result):
        if next(steps) == fatal:
            os._exit(KILLED)
        return result

    def count_calls(owner, name):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: tick(original(*args, **kwargs)))

    def count_awaits(owner, name):
        original = getattr(owner, name)

        async def counted(*args, **kwargs):
            return tick(await original(*args, **kwargs))

        setattr(owner, name, counted)

    for name in ("fsync", "fdatasync", "replace", "unlink", "truncate"):
        count_calls(os, name)
    count_calls(Folder, "append")
    count_awaits(Client, "run")
    count_awaits(Store, "write")
    action(project)
