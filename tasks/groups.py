"""`sequential`, `parallel` and `allowFailure`."""

from collections.abc import Iterable

from pydantic import Field

from ..engine.runs.contracts import Branch, Group, Outputs, Tasks
from ..engine.runs.job import Job


class Sequential(Group):
    """Runs tasks one after another, until one fails."""

    nested = frozenset({"tasks"})

    tasks: Tasks
    """The tasks."""

    def branches(self) -> Iterable[Branch]:
        return [Branch(("tasks",), self.tasks)]

    async def run(self, job: Job) -> Outputs:
        await job.sequence(self.tasks)
        return None


class AllowFailure(Sequential):
    """Runs tasks one after another. If one fails, it ends as WARNING and the flow goes on."""

    forgives = True


class Parallel(Sequential):
    """Runs tasks at the same time. After a failure, those begun finish and no more begin."""

    ordered = False

    concurrent: int = Field(0, ge=0)
    """How many at once. 0 is all."""

    async def run(self, job: Job) -> Outputs:
        await job.each((([task], job.inside) for task in self.tasks), job.sequence, self.concurrent)
        return None
