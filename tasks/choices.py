"""`if` and `switch`."""

from collections.abc import Iterable

from pydantic import Field

from ..config.expressions import is_true
from ..config.model import Printed
from ..config.plugins import AnyTask
from ..engine.runs.contracts import Branch, Group, Outputs, Tasks
from ..engine.runs.job import Job


class If(Group):
    """Runs one of two lists of tasks. It outputs `evaluationResult`."""

    nested = frozenset({"then", "otherwise"})

    condition: Printed
    """It holds unless it renders to `false`, `0` or nothing."""
    then: Tasks
    """If it holds."""
    otherwise: list[AnyTask] = Field([], alias="else")
    """If it does not."""

    def branches(self) -> Iterable[Branch]:
        return [Branch(("then",), self.then), Branch(("else",), self.otherwise)]

    async def run(self, job: Job) -> Outputs:
        job.output({"evaluationResult": (holds := is_true(self.condition))})
        await job.sequence(self.then if holds else self.otherwise)
        return None


class Switch(Group):
    """Runs the tasks that are listed for a value. It outputs `value` and `defaults`."""

    nested = frozenset({"cases", "defaults"})

    value: Printed
    """What to choose by."""
    cases: dict[str, list[AnyTask]] = {}
    """The tasks for each value."""
    defaults: list[AnyTask] = []
    """The tasks for any other."""

    def branches(self) -> Iterable[Branch]:
        yield from (Branch(("cases", value), tasks) for value, tasks in self.cases.items())
        yield Branch(("defaults",), self.defaults)

    async def run(self, job: Job) -> Outputs:
        job.output({"value": self.value, "defaults": self.value not in self.cases})
        await job.sequence(self.cases.get(self.value, self.defaults))
        return None
