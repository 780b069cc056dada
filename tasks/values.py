"""Tasks that only say something: `log`, `return` and `outputValues`."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from ..config.model import Printed, Value
from ..engine.runs.contracts import Level, Outputs, Task
from ..engine.runs.job import Job


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Log(Task):
    """Writes to the run's log."""

    nature = "instant"

    message: Annotated[list[Printed], BeforeValidator(_listed, json_schema_input_type=Any)]
    """One line or several."""
    level: Level = "INFO"
    """How serious it is."""
    log_level: Level = "TRACE"
    """The least that is kept of its log."""

    async def run(self, job: Job) -> Outputs:
        for line in self.message:
            job.log(line, self.level)
        return None


class Return(Task):
    """Outputs a text, as `value`."""

    nature = "instant"

    format: Printed = ""
    """The text."""

    async def run(self, job: Job) -> Outputs:
        return {"value": self.format}


class OutputValues(Task):
    """Outputs a map, as `values`."""

    nature = "instant"

    values: dict[str, Value] = {}
    """A literal keeps its type, and an expression gives text."""

    async def run(self, job: Job) -> Outputs:
        return {"values": self.values}
