"""Tasks that decide about their run: `fail`, `assert`, `exit` and `labels`."""

from typing import Literal

from pydantic import Field

from ..config.errors import Failure
from ..config.expressions import from_json, is_true, to_json
from ..config.model import Labels, Printed
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..state.records import State


class Fail(Task):
    """Fails."""

    nature = "instant"
    templates = frozenset({"error_message"})

    condition: Printed = "true"
    """Only if this holds."""
    error_message: str = "Task failure"
    """Why."""

    async def run(self, job: Job) -> Outputs:
        if is_true(self.condition):
            raise Failure(await job.text(self.error_message))
        return None


class Assert(Task):
    """Fails unless each of its conditions holds."""

    nature = "instant"
    templates = frozenset({"conditions", "error_message"})

    conditions: list[Printed] = Field(min_length=1)
    """Each must render to something other than `false`, `0` or nothing."""
    error_message: str = ""
    """Put before the conditions that do not hold."""

    async def run(self, job: Job) -> Outputs:
        if false := [each for each in self.conditions if not is_true(await job.text(each))]:
            lead = await job.text(self.error_message) or "an assertion does not hold"
            raise Failure(f"{lead}: {'; '.join(false)}")
        return None


class Exit(Task):
    """Ends the run now. Of what is left, only the flow's own `errors` and `finally` run."""

    nature = "instant"

    state: Literal["SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "CANCELED"] = "SUCCESS"
    """How the run ends."""

    async def run(self, job: Job) -> Outputs:
        state = State.CANCELLED if self.state == "CANCELED" else State(self.state)
        if state is State.FAILED:
            job.walk.fail(job.record, "it ended the run as FAILED")
        job.walk.exit(job, state)


class SetLabels(Task):
    """Adds labels to the run."""

    nature = "instant"

    labels: Labels
    """The labels."""

    async def run(self, job: Job) -> Outputs:
        job.run.labels.update(from_json(to_json(self.labels)))
        job.executor.journal.save(job.run)
        return None
