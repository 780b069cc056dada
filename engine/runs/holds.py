"""Runs that a person has paused: their working tasks finish, and no more begin."""

import asyncio
from typing import TYPE_CHECKING

from ...state.records import Run, State
from ...state.steering import HOLD

if TYPE_CHECKING:
    from .walk import Walk


class Holds:
    def __init__(self) -> None:
        self._released: dict[Run, asyncio.Event] = {}
        """Of each run that has been held, while it is live."""

    async def wait(self, run: Run) -> None:
        while (released := self._released.get(run)) and not released.is_set():
            await released.wait()

    def deliver(self, walk: "Walk", address: str) -> None:
        """A run's latest signal comes again and again, and is the first after a crash."""
        run, holds = walk.run, address == HOLD
        if walk.ending or run.state is State.QUEUED:
            return
        if not (released := self._released.get(run)):
            (released := self._released.setdefault(run, asyncio.Event())).set()
            if not holds:
                walk.pausing(0)  # it may have been released while no process had it
        if holds and released.is_set():
            released.clear()
            walk.pausing(+1)
        elif not holds and not released.is_set():
            released.set()
            walk.pausing(-1)

    def forget(self, run: Run) -> None:
        self._released.pop(run, None)
