"""The `dag` task."""

import asyncio
from collections import deque
from collections.abc import Iterable
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from typing import Self

from pydantic import Field, model_validator

from ..config.errors import suggest
from ..config.expressions import template
from ..config.model import Model, refuse, templates_in
from ..config.plugins import AnyTask
from ..engine.runs.contracts import Branch, Group, Outputs
from ..engine.runs.job import Job


class DagTask(Model):
    """An entry under a dag's `tasks:`."""

    nested = frozenset({"task"})
    fixed = frozenset({"depends_on"})

    task: AnyTask
    """The task."""
    depends_on: list[str] = []
    """The ids of the tasks of this dag that must pass first."""


class Dag(Group):
    """Runs each task once those that it depends on have passed. After a failure, no more begin."""

    nested = frozenset({"tasks"})
    ordered = False

    tasks: list[DagTask] = Field(min_length=1)
    """The tasks, each with what it depends on."""
    concurrent: int = Field(0, ge=0)
    """How many at once. 0 is all that are ready."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        ids = {each.task.id: index for index, each in enumerate(self.tasks)}
        if len(ids) < len(self.tasks):
            return self  # the flow's own check names the id
        for index, each in enumerate(self.tasks):
            for name in (name for name in each.depends_on if name not in ids):
                message = f"the dag has no task '{name}'; {suggest(name, ids)}"
                refuse(message, "tasks", index, "dependsOn")
        try:
            order = [*self._sorter().static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"these tasks wait for each other: {' -> '.join(cycle)}"
            refuse(message, "tasks", ids[cycle[0]], "dependsOn")
        self._check_races(ids, order)
        return self

    def _check_races(self, ids: dict[str, int], order: list[str]) -> None:
        before: dict[str, int] = {}  # a bit for each task, since sets would take quadratic room
        for name in order:
            entry = self.tasks[index := ids[name]]
            before[name] = reduce(or_, (before[each] for each in entry.depends_on), 1 << index)
            for location, source in templates_in(entry.task.written, "tasks", index, "task"):
                for root, other, *_ in (path for path in template(source).paths if len(path) > 1):
                    if root == "outputs" and other in ids and not before[name] >> ids[other] & 1:
                        refuse(f"to use outputs.{other}, add '{other}' to dependsOn", *location)

    def _sorter(self) -> TopologicalSorter[str]:
        return TopologicalSorter({each.task.id: each.depends_on for each in self.tasks})

    def branches(self) -> Iterable[Branch]:
        for index, each in enumerate(self.tasks):
            yield Branch(("tasks", index, "task"), [each.task], single=True)

    async def run(self, job: Job) -> Outputs:
        tasks, sorter = {each.task.id: each.task for each in self.tasks}, self._sorter()
        sorter.prepare()
        ready, free = deque(sorter.get_ready()), self.concurrent or len(tasks)

        def begin(name: str) -> None:
            nonlocal free
            free -= 1
            running.create_task(follow(name))

        async def follow(name: str) -> None:
            nonlocal free
            if await job.sequence([tasks[name]]):
                sorter.done(name)
            free += 1
            ready.extend(sorter.get_ready())
            while ready and free:
                if job.may_begin([tasks[following := ready.popleft()]], job.inside):
                    begin(following)

        async with asyncio.TaskGroup() as running:
            while ready and free:
                begin(ready.popleft())
        return None
