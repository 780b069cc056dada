"""A flow whose runs this process executes, and how many more of them may start."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ...config.flow import Concurrency
from ...state.records import State

if TYPE_CHECKING:
    from .walk import Walk

MOST_ACTIVE = 1000
"""Runs of one flow in memory, apart from paused ones."""


class Room(NamedTuple):
    live: list[int]
    busy_lanes: Collection[str]
    most: int


def places(rule: Concurrency | None) -> int:
    """Beyond this many runs, one more has to wait."""
    return min(rule.limit, MOST_ACTIVE) if rule and rule.behavior == "QUEUE" else MOST_ACTIVE


@dataclass
class Share:
    workers: asyncio.Semaphore
    live: dict[str, "Walk"] = field(default_factory=dict)
    resumed: bool = False
    working: int = 0
    """Its tasks that could not be left to another process as they are."""

    def room(self, rule: Concurrency | None) -> Room:
        live = [walk.run for walk in self.live.values()]
        most = MOST_ACTIVE - sum(run.state is not State.PAUSED for run in live)
        lanes = {run.lane for run in live}
        if rule and rule.behavior == "QUEUE":
            most = min(most, rule.limit - len(live))
        elif rule and len(live) >= rule.limit:
            lanes = set()  # they are turned away, so they do not wait for their lane
        return Room([run.number for run in live], lanes, most)

    def admit(self, walk: "Walk", rule: Concurrency | None) -> None:
        """Turn a run away that has just been launched, if it is one too many."""
        if rule is None or rule.behavior == "QUEUE":
            return
        if sum(not each.ending for each in self.live.values()) > rule.limit:
            state = State.CANCELLED if rule.behavior == "CANCEL" else State.FAILED
            walk.end_as(state, f"the flow's limit of {rule.limit} at once was reached")
