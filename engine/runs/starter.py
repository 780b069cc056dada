"""From an event to a run that is ready to be stored: conditions, inputs and labels."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from ...config.errors import HeadraceError
from ...config.expressions import as_text, template
from ...config.inputs import resolve_inputs
from ...config.model import fill_in, templates_in
from ...config.secrets import presentable
from ...state import queue
from ...state.records import Run, new_run_id
from ...state.runs import NewRun
from ..contracts import Occasion, Trigger
from ..tracing.runs import sender_of
from .executor import Executor
from .graph import Graph
from .variables import iso
from .walk import MAX_DEPTH

BACKLOG_SECONDS = 0.5


class Starter:
    """For one revision of a flow, which the executor has registered."""

    def __init__(self, executor: Executor, graph: Graph) -> None:
        self.executor, self.graph = executor, graph
        self._backlog = 0
        self._counted = -BACKLOG_SECONDS
        written = [each.written for each in graph.triggers]
        written += [{"defaults": each.defaults} for each in graph.flow.inputs]
        self.blocks = any(template(source).blocks for _, source in templates_in(written))
        """Making a run may block, so it is for a thread."""

    def new_run(
        self, inputs: Mapping[str, Any], labels: Mapping[str, str], id: str | None = None
    ) -> Run:
        """One that a person or a parent asks for. Raises `Invalid` for a wrong input."""
        run = self._blank(id)
        run.labels |= labels
        run.inputs = resolve_inputs(self.graph.flow.inputs, inputs, self._variables(run))
        return run

    def run_for(self, trigger: Trigger, occasion: Occasion) -> Run | None:
        """None if a condition does not hold. An unusable event gives a run that fails."""
        run = self._blank(occasion.run_id)
        run.trigger_id, run.trigger, run.depth = trigger.name, occasion.variables, occasion.depth
        run.lane = "" if trigger.overlaps else trigger.name
        run.refusal, run.traceparent = occasion.refusal, sender_of(occasion.variables)
        if run.depth > MAX_DEPTH:
            run.refusal = f"{MAX_DEPTH} runs in a row have each started the next; is this a loop?"
        if run.refusal:
            return run
        variables = self._variables(run)
        try:
            if not trigger.conditions_hold(variables):
                return None
            given, labels = fill_in(
                [trigger.inputs, trigger.labels], lambda source: template(source).value(variables)
            )
            run.labels |= {name: as_text(value) for name, value in labels.items()}
            run.inputs = resolve_inputs(self.graph.flow.inputs, given, variables)
        except (HeadraceError, ValueError, OSError) as error:
            run.refusal = presentable(f"the trigger '{trigger.name}': {error}")
        return run

    def _blank(self, id: str | None) -> Run:
        flow = self.graph.flow
        return Run(
            id or new_run_id(),
            flow.name,
            time.time(),
            self.graph.revision,
            labels=dict(flow.labels),
        )

    def _variables(self, run: Run) -> dict[str, Any]:
        variables = self.executor.variables_of(self.graph) | {
            "execution": {"id": run.id, "startDate": iso(run.created)}
        }
        return variables if run.trigger is None else variables | {"trigger": run.trigger}

    async def has_room(self) -> bool:
        """Whether the queued runs are within `inboxSize`."""
        name = self.graph.flow.name
        if time.monotonic() - self._counted > BACKLOG_SECONDS:
            self._counted = time.monotonic()
            found = await self.executor.store.read(lambda database: queue.backlog(database, name))
            self._backlog = found.bytes
        return self._backlog < self.executor.flows.settings.inbox_size

    async def room(self) -> None:
        while not await self.has_room():
            await asyncio.sleep(BACKLOG_SECONDS)

    def count(self, run: NewRun) -> NewRun:
        """Called for each run that a trigger stores."""
        self._backlog += run.size + queue.RUN_OVERHEAD
        return run
