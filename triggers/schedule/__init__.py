"""The `schedule` trigger."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from ...config.expressions import from_json
from ...config.flow import Flow
from ...config.model import Duration, refuse
from ...engine.contracts import Context, Occasion, Reader, Source
from ...engine.messages import Messages
from ...state import schedules
from ...state.inbox import Idempotency
from . import timed
from .timed import CatchUp, Timed

if TYPE_CHECKING:
    from ...state.files import Files

REMEMBERED_INSTANTS = 100_000
"""About how many later instants pass before it is forgotten that one has run."""


class ScheduleTrigger(Timed):
    """Starts a run, or a pipeline that has a source, at each instant of a cron line."""

    lacks = {"backfill": "use 'start' with catchUp: all, or: headrace schedules backfill"}
    older_keys = {"recoverMissedSchedules": "catchUp", "scheduleConditions": "conditions"}

    catch_up: CatchUp | None = None
    """Which of the instants that passed while the service was down are run. The default is `none`,
    but `all` under Kestra's type name. `recoverMissedSchedules` is its other name."""
    late_maximum_delay: Duration | None = None
    """An instant that cannot start within this time is skipped."""
    allow_concurrent: bool = False
    """A run may start before the last one has ended."""
    stop_after: list[Literal["SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED"]] = []
    """The schedule pauses itself when one of its runs ends in one of these states."""

    @model_validator(mode="before")
    @classmethod
    def _rename(cls, data: Any) -> Any:
        data = cls.respelled(data)
        if isinstance(data, dict) and isinstance(data.get("catchUp"), str):
            return data | {"catchUp": data["catchUp"].lower()}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop_after and self.allow_concurrent:
            refuse("'stopAfter' needs runs that do not overlap", "stopAfter")
        if self.late_maximum_delay is not None and self.late_maximum_delay < 1:
            refuse("every instant would be too late; allow at least 1s", "lateMaximumDelay")
        return self

    @property
    def catches_up(self) -> CatchUp:
        return self.catch_up or ("all" if self.has_kestra_name else "none")

    @property
    def overlaps(self) -> bool:
        return self.allow_concurrent

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        if flow.pipeline and not isinstance(flow.pipeline[0], Source):
            return "type", "a schedule brings no records, so the pipeline must start with a source"
        if flow.pipeline and (self.stop_after or self.allow_concurrent):
            key = "stopAfter" if self.stop_after else "allowConcurrent"
            return key, f"'{key}' is for the schedule of a flow that has 'tasks'"
        return super().objection(flow)

    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        from .reader import read_schedule

        return read_schedule(self, context)

    def occasions(self, messages: Messages, files: "Files") -> Iterable[Occasion]:
        return [self.occasion(from_json(record)) for record in messages.records]

    def occasion(self, event: dict[str, Any]) -> Occasion:
        """Its key is the same whether the instant comes live or from a backfill."""
        instant, following = (
            int(datetime.fromisoformat(event[key] or event["date"]).timestamp())
            for key in ("date", "next")
        )
        expires = timed.now() + REMEMBERED_INSTANTS * max(1, following - instant)
        return Occasion(event, key=Idempotency(self.key(instant), None, expires))

    def key(self, instant: int) -> bytes:
        return schedules.key(self.stream, instant)
