"""Running a flow in a process that dies, with no clean-up, after its nth effect on the world."""

import multiprocessing
import os
from itertools import count

import asyncssh

from harness import Project
from headrace.connections.file_sinks.parts import Folder
from headrace.connections.kafka.producer import Producer
from headrace.connections.mysql.client import Client
from headrace.connections.remote.s3 import S3
from headrace.sinks.http.receiver import Receiver
from headrace.state.store import Store

KILLED = 137
OUTPUT = "crashed.out"
"""What the process prints, in its project."""
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        __name__,
        "headrace.sinks.http.writer",
        "headrace.sinks.kafka.writer",
        "headrace.sinks.mysql.writer",
        "headrace.service.attending",
        "aiokafka",
        "pandas",
        "pytest",
    ]
    + [f"headrace.sinks.{name}.encoding" for name in ("csv", "json", "parquet")]
    + ["headrace.connections.file_sinks.writer", "headrace.connections.remote.sftp"]
    + ["pandas"]  # which Arrow looks for at its first array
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
    os.dup2(os.open(project.root / OUTPUT, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)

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
    count_awaits(Producer, "send")
    count_awaits(Producer, "end")
    count_awaits(Receiver, "send")
    count_awaits(Store, "write")
    count_awaits(S3, "upload")
    count_awaits(asyncssh.SFTPClientFile, "write")
    count_awaits(asyncssh.SFTPClient, "rename")
    count_awaits(asyncssh.SFTPClient, "posix_rename")
    action(project)
