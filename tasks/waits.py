"""`sleep` and `pause`. Their clocks keep running while the service is down."""

import asyncio
import time
from typing import Any, Literal, Self

from pydantic import model_validator

from ..config.errors import Failure
from ..config.inputs import Input, check_inputs, default_inputs, resolve_inputs
from ..config.model import Duration
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.runs.variables import iso
from ..engine.threads import in_thread
from ..state.records import State


class Sleep(Task):
    """Waits."""

    nature = "waits"

    duration: Duration
    """How long."""

    async def run(self, job: Job) -> Outputs:
        await asyncio.sleep(job.attempt.started + self.duration - time.time())
        return None


class Pause(Task):
    """Waits until a person resumes the run. It outputs `onResume` and `resumed.on`."""

    older_keys = {"delay": "pauseDuration"}
    lacks = {
        "onPause": "put that task before this one",
        "tasks": "put them after this one",
        "errors": "put the pause in a Sequential that has them",
        "finally": "put the pause in a Sequential that has them",
    }
    nature = "waits"
    nested = frozenset({"on_resume"})

    on_resume: list[Input] = []
    """The inputs that resuming takes."""
    pause_duration: Duration | None = None
    """How long it waits, at most. `delay` is its older name."""
    behavior: Literal["RESUME", "WARN", "FAIL", "CANCEL"] = "RESUME"
    """What happens after that time. Inputs then have their defaults."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_inputs(self.on_resume, "onResume")
        return self

    async def run(self, job: Job) -> Outputs:
        try:
            given = await self._wait(job)
        except TimeoutError:
            await self._time_is_up(job)
            values = await in_thread(default_inputs, self.on_resume, job.variables)
            return {"onResume": values, "resumed": {"on": iso(time.time())}}
        values = await in_thread(resolve_inputs, self.on_resume, given["inputs"], job.variables)
        return {"onResume": values, "resumed": {"on": iso(float(given["time"]))}}

    async def _wait(self, job: Job) -> Any:
        record, walk = job.record, job.walk
        if record.state is not State.PAUSED:
            words = "".join(f" --input {each.id}=…" for each in self.on_resume)
            job.log(f"paused; to go on: headrace executions resume {job.run.id}{words}")
            record.state = State.PAUSED
            walk.save(record)
        walk.pausing(+1)
        try:
            left = self.pause_duration
            left = None if left is None else job.attempt.started + left - time.time()
            return await walk.signal(record.resume_address, left)
        finally:
            walk.pausing(-1)

    async def _time_is_up(self, job: Job) -> None:
        message = f"nobody resumed it within {self.pause_duration:g} s"
        if self.behavior == "FAIL":
            raise Failure(message)
        if self.behavior == "WARN":
            job.warn(message)
        else:
            job.log(message)
        if self.behavior == "CANCEL":
            job.walk.exit(job, State.CANCELLED)
