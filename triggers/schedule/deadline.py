"""The `deadline` trigger."""

from contextlib import AbstractAsyncContextManager

from pydantic import Field

from ...config.flow import Flow
from ...config.model import Duration
from ...engine.contracts import Context, Reader, Watched
from .timed import Timed


class DeadlineTrigger(Timed):
    """Starts a run at each instant of a cron line by which a flow has had no event."""

    flow: str
    """The name of the flow that should have had one."""
    trigger: str | None = None
    """Only events of this trigger of that flow count."""
    within: Duration | None = Field(None, gt=0)
    """How long before the instant an event counts. The default is since the previous instant."""

    @property
    def watched(self) -> list[Watched]:
        return [Watched(self.flow, self.trigger)]

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        if flow.pipeline:
            return "type", "a deadline needs a flow that has 'tasks'"
        if flow.name == self.flow and self.trigger in (None, self.name):
            return "flow", "its own runs would count as events; name another flow, or a 'trigger'"
        return super().objection(flow)

    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        from .overdue import read_deadlines

        return read_deadlines(self, context)
