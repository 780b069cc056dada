"""`forEach` and `loopUntil`."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from ..config.errors import Failure
from ..config.expressions import as_text, from_json, is_true
from ..config.model import Duration, Model, Printed, Value
from ..config.plugins import Plugin
from ..engine.runs.contracts import Branch, Group, Outputs, Tasks
from ..engine.runs.job import Job, Place

MAX_ITEMS = 1_000_000


def _parsed(value: Any) -> Any:
    try:
        return from_json(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('expected a list, or JSON such as ["a", "b"]') from None


class ForEach(Group):
    """Runs its tasks, in order, for each value: `{{ taskrun.value }}`. Their outputs are
    `outputs.<task>[value]`."""

    older_keys = {"value": "values", "concurrent": "concurrencyLimit"}
    nested = frozenset({"tasks"})

    values: Annotated[
        list[Value],
        Field(max_length=MAX_ITEMS),
        BeforeValidator(_parsed, json_schema_input_type=str | list[Any]),
    ]
    """A list, or its JSON. A value that is not text is given as JSON."""
    concurrency_limit: int = Field(1, ge=0)
    """How many values at once. 0 is all."""
    tasks: Tasks
    """The tasks."""

    @model_validator(mode="before")
    @classmethod
    def _take_older_types(cls, data: Any) -> Any:
        data = cls.respelled(data)
        return {"concurrencyLimit": 0} | data if data["type"].endswith("EachParallel") else data

    def branches(self) -> Iterable[Branch]:
        return [Branch(("tasks",), self.tasks)]

    async def run(self, job: Job) -> Outputs:
        if None in self.values:
            raise Failure(f"value {self.values.index(None) + 1} of its list is null")
        values = [*map(as_text, self.values)]
        # A value that is repeated runs again, but not beside itself: its outputs have one place.
        turns = {value: asyncio.Lock() for value, count in Counter(values).items() if count > 1}

        async def iterate(tasks: Sequence[Plugin], place: Place) -> bool:
            async with turns.get(place.values[-1]) or nullcontext():
                return await job.sequence(tasks, place)

        parts = ((self.tasks, job.inside.repeated(*item)) for item in enumerate(values))
        await job.each(parts, iterate, self.concurrency_limit)
        return None


class CheckFrequency(Model):
    """`checkFrequency:` says how often a loop goes round, and when it gives up."""

    interval: Duration = 60
    """The wait between two rounds."""
    max_iterations: int | None = Field(None, gt=0)
    """The most rounds."""
    max_duration: Duration | None = None
    """No round starts later than this after the first."""


class LoopUntil(Group):
    """Runs its tasks again and again, until a condition holds. It outputs `iterationCount`."""

    nested = frozenset({"tasks"})
    templates = frozenset({"condition"})
    ordered = False

    condition: Printed
    """Checked after each round, with that round's outputs."""
    tasks: Tasks
    """The tasks of a round."""
    check_frequency: CheckFrequency = CheckFrequency()
    """How often, and for how long."""
    fail_on_max_reached: bool = False
    """Fail when it gives up. Otherwise the flow goes on."""

    def branches(self) -> Iterable[Branch]:
        return [Branch(("tasks",), self.tasks)]

    async def run(self, job: Job) -> Outputs:
        memo, limits = job.record.memo, self.check_frequency
        if memo.get("restarts") != job.run.restarts:  # a restart has the limits afresh
            job.remember(restarts=job.run.restarts, first=memo.get("round", 0))
        while True:
            number = memo.get("round", 0)
            await asyncio.sleep(float(memo.get("due", 0)) - time.time())
            job.output({"iterationCount": number + 1})
            if not await job.sequence(self.tasks, job.inside.repeated(number)):
                return None
            if is_true(await job.text(self.condition)):
                return None
            due = time.time() + limits.interval
            job.remember(round=number + 1, due=due)
            too_many = limits.max_iterations and number + 1 - memo["first"] >= limits.max_iterations
            too_late = limits.max_duration and due - job.attempt.started > limits.max_duration
            if too_many or too_late:
                message = f"its condition did not hold in {number + 1} rounds"
                if self.fail_on_max_reached:
                    raise Failure(message)
                job.log(message, "WARN")
                return None
