"""Which worker a task gets. One serves a single run, so no run sees what another left in memory.

A worker waits a moment for its run's next task, and a spare one waits for the next run.
"""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from .workers import Hear, Server, Worker

BETWEEN_TASKS_SECONDS = 0.1
IDLE_SECONDS = 60.0

_waiting: dict[Hashable, dict[Worker, asyncio.Task[None]]] = {}


async def perform(server: Server, run: str, order: object, hear: Hear) -> Any:
    loop = asyncio.get_running_loop()
    own, spare = (loop, server.key, run), (loop, server.key)
    worker = _take(own) or _take(spare) or Worker(server)
    try:
        return await worker.run(order, hear)
    finally:
        if not worker.stays:
            worker.close()
        else:
            _keep(own, worker, BETWEEN_TASKS_SECONDS)
            if spare not in _waiting:
                with suppress(OSError):
                    _keep(spare, Worker(server), IDLE_SECONDS)


def _take(key: Hashable) -> Worker | None:
    while key in _waiting:
        _leave(key, worker := next(iter(_waiting[key]))).cancel()
        if not worker.has_ended():
            return worker
        worker.close()
    return None


def _keep(key: Hashable, worker: Worker, seconds: float) -> None:
    """A task and not a timer, so that the end of the loop ends the worker too."""

    def expire(timer: asyncio.Task[None]) -> None:
        if _waiting.get(key, {}).get(worker) is timer:
            _leave(key, worker)
            worker.close()

    timer = _waiting.setdefault(key, {})[worker] = asyncio.create_task(asyncio.sleep(seconds))
    timer.add_done_callback(expire)


def _leave(key: Hashable, worker: Worker) -> asyncio.Task[None]:
    timer = _waiting[key].pop(worker)
    if not _waiting[key]:
        del _waiting[key]
    return timer
