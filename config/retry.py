"""`retry:`, on a task, a group of tasks or a flow."""

import random
from typing import Literal, Self

from pydantic import Field, model_validator

from .model import Duration, Model, refuse


class Retry(Model):
    """`retry:` runs a task again when it fails, or when a crash interrupts it."""

    older_keys = {"maxAttempt": "maxAttempts", "minInterval": "interval"}

    type: Literal["constant", "exponential", "random"] = "constant"
    """How the wait between attempts changes."""
    interval: Duration = 1
    """The wait. For `exponential`, the first one; for `random`, the shortest (`minInterval`)."""
    max_interval: Duration | None = None
    """The longest wait, for `exponential` and `random`."""
    delay_factor: float = Field(2, ge=1, le=1000)
    """For `exponential`: each wait is this many times the last."""
    max_attempts: int | None = Field(None, gt=0)
    """In all, the first included. `maxAttempt` is its older name."""
    max_duration: Duration | None = None
    """No attempt starts later than this after the first."""
    warning_on_retry: bool = False
    """A task that needed more than one attempt ends as WARNING."""
    behavior: Literal["RETRY_FAILED_TASK"] = "RETRY_FAILED_TASK"
    """Only the task that failed runs again."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_attempts is None and self.max_duration is None:
            refuse("a retry needs maxAttempts or maxDuration, or it would never end")
        if self.type == "random" and self.max_interval is None:
            refuse("a random retry needs maxInterval", "type")
        if self.type != "constant" and self.max_interval and self.max_interval < self.interval:
            refuse("maxInterval is less than the first or shortest interval", "maxInterval")
        return self

    def wait(self, attempts: int, elapsed: float) -> float | None:
        """The seconds before one more attempt, or None if there is to be none."""
        wait, longest = self.interval, self.max_interval
        if self.type == "exponential":
            wait = min(wait * self.delay_factor ** min(attempts - 1, 60), longest or 86400)
        elif self.type == "random":
            wait = random.uniform(wait, longest or wait)
        too_many = self.max_attempts is not None and attempts >= self.max_attempts
        too_late = self.max_duration is not None and elapsed + wait > self.max_duration
        return None if too_many or too_late else wait
