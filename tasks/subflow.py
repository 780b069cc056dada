"""The `subflow` task."""

from functools import partial

from ..config.errors import Failure
from ..config.flow import flow_name
from ..config.model import Labels, Name, Value
from ..engine import tracing
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.runs.starter import Starter
from ..engine.runs.walk import MAX_DEPTH
from ..engine.threads import in_thread
from ..state import queue, runs
from ..state.records import PASSED, Run, State, new_run_id


class Subflow(Task):
    """Starts a run of another flow. It outputs `executionId`, and `state` and `outputs` once that
    has ended."""

    nature = "waits"

    flow_id: Name
    """The flow's id."""
    namespace: Name | None = None
    """The flow's namespace, if it has one."""
    inputs: dict[str, Value] = {}
    """Its inputs."""
    labels: Labels = {}
    """Labels for its run."""
    inherit_labels: bool = False
    """Give it this run's labels too."""
    wait: bool = True
    """Wait until it has ended."""
    transmit_failed: bool = True
    """Fail or warn with it. Otherwise, succeed whatever becomes of it."""

    @property
    def flow_name(self) -> str:
        return flow_name(self.namespace, self.flow_id)

    async def run(self, job: Job) -> Outputs:
        id = await job.executor.patiently(lambda: self._child(job))
        job.output({"executionId": id})
        if not self.wait:
            return None
        job.walk.save(job.record)
        if await job.executor.patiently(lambda: job.executor.is_deadlocked(id, self.flow_name)):
            raise Failure(
                f"it would wait for ever: every place under the concurrency limit of "
                f"{self.flow_name} is held by a run that waits for this one"
            )
        child = await job.executor.ended(id, reveal=True)
        job.record.awaits = None
        job.output({"state": child.state.value, "outputs": child.outputs})
        if self.transmit_failed and child.state not in PASSED:
            why = f": {child.error}" if child.error else ""
            raise Failure(f"the run {id} of {child.flow} ended as {child.state}{why}")
        if self.transmit_failed and child.state is State.WARNING:
            job.warn(f"the run {id} of {child.flow} ended as WARNING")
        return None

    async def _child(self, job: Job) -> str:
        """Its id is stored no later than it is, so a crash cannot start a second one."""
        memo, store, attempt = job.record.memo, job.store, len(job.record.attempts)
        id: str = memo.get("child") or new_run_id()
        child = await store.read(partial(runs.find, id=id))
        job.record.awaits = id if self.wait else None
        if child is None:
            job.remember(child=id, attempt=attempt)
            await job.executor.start(await self._new_run(job, id))
            return id
        job.executor.take(child.flow)
        # A later attempt restarts it, so that the tasks which it has finished do not run again.
        if self.wait and memo["attempt"] != attempt:
            child = await job.executor.ended(id)
            job.remember(attempt=attempt, restarts=child.restarts + 1)
            await job.durable()
        if child.restarts < memo.get("restarts", 0):
            await store.write(partial(queue.restart, id=id))
        job.executor.take(child.flow)
        return id

    async def _new_run(self, job: Job, id: str) -> Run:
        if job.run.depth >= MAX_DEPTH:
            raise Failure(f"subflows are nested {MAX_DEPTH} deep; does a flow start itself?")
        graph = await job.executor.current(self.flow_name)
        if graph.flow.disabled:
            raise Failure(f"the flow {graph.flow.name} is disabled")
        labels = (job.run.labels if self.inherit_labels else {}) | self.labels
        run = await in_thread(Starter(job.executor, graph).new_run, self.inputs, labels, id)
        run.parent, run.awaited, run.depth = job.run.id, self.wait, job.run.depth + 1
        run.traceparent = tracing.passed_on().get(tracing.HEADER)
        run.trigger = {
            "executionId": job.run.id,
            "namespace": job.flow.namespace,
            "flowId": job.flow.id,
            "flowRevision": job.run.revision,
        }
        return run
