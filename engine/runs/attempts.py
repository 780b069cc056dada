"""Taking one task from its condition to its last state: rendering, attempts and recovery."""

import asyncio
import logging
import time
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ...config.errors import Failure, HeadraceError
from ...config.expressions import ExpressionError, Rendered, from_json, is_true, template, to_json
from ...config.model import explain, fill_in
from ...config.secrets import presentable
from ...state.records import Attempt, State, worst
from ..persistence import first_cause
from ..threads import in_thread
from .contracts import Group, Task
from .job import Job

MAX_INTERRUPTIONS = 5
"""The task itself may be what brings the service down."""
INTERRUPTED = "Headrace stopped while this task was running"
NOT_REPEATED = (
    f"{INTERRUPTED}. It may have changed something and has no retry left, so it was not run "
    "again. If that is safe, restart the run"
)

log = logging.getLogger("headrace")


async def perform(job: Job) -> State:
    task, record = job.task, job.record
    if task.disabled:
        return State.SKIPPED
    if task.run_if is not None and not record.attempts:
        try:
            if not is_true(await job.text(task.run_if)):
                return State.SKIPPED
        except Exception as error:
            job.walk.fail(record, f"runIf: {reason(error)}")
            return _forgiven(task, State.FAILED)
    state = await (_lead(job, task) if isinstance(task, Group) else _try(job))
    return _forgiven(task, state)


def _forgiven(task: Task, state: State) -> State:
    if state is State.FAILED and (task.allow_failure or getattr(task, "forgives", False)):
        state = State.WARNING
    return State.SUCCESS if state is State.WARNING and task.allow_warning else state


async def _lead(job: Job, group: Group) -> State:
    record = job.record
    if record.outcome is None:
        await _attempt(job)
        record.outcome = job.attempt.state
        job.walk.save(record)
    return await job.walk.conclude(record.outcome, group.errors, group.cleanup, job.inside)


async def _try(job: Job) -> State:
    task, record = job.task, job.record
    retry = task.retry or job.place.retry
    if task.nature == "works" and record.attempts and job.attempt.ended is None:
        await _note_interruption(job)
    while True:
        made = [each for each in record.attempts if each.restarts == job.run.restarts]
        counted = [each for each in made if each.ended and not each.interrupted]
        if made and made[-1].ended and not made[-1].interrupted:
            if made[-1].state is not State.FAILED:
                warns = retry and retry.warning_on_retry and len(counted) > 1
                return worst(made[-1].state, State.WARNING if warns else State.SUCCESS)
            if record.retry_at is None:
                wait = retry.wait(len(counted), time.time() - made[0].started) if retry else None
                if wait is None:
                    stopped = made[-1].error == INTERRUPTED
                    job.walk.fail(record, NOT_REPEATED if stopped else made[-1].error or "")
                    return State.FAILED
                job.walk.log(f"{made[-1].error}; trying again in {wait:g} s", "WARN", record)
                record.state, record.retry_at = State.RETRYING, time.time() + wait
                job.walk.save(record)
            await asyncio.sleep(record.retry_at - time.time())
        if task.nature == "works":
            async with job.executor.worker(job.run.flow):
                await _attempt(job)
        else:
            await _attempt(job)


async def _note_interruption(job: Job) -> None:
    """An attempt that is `interrupted` is made again, and does not count as one of a retry's."""
    try:
        repeatable = (await _rendered(job)).repeatable
    except Exception:
        repeatable = False
    attempt, earlier = job.attempt, sum(each.interrupted for each in job.record.attempts)
    attempt.ended, attempt.state, attempt.error = time.time(), State.FAILED, INTERRUPTED
    attempt.interrupted = repeatable and earlier < MAX_INTERRUPTIONS
    if attempt.interrupted:
        job.walk.log(f"{INTERRUPTED}; it is safe to run it again", "WARN", job.record)


async def _attempt(job: Job) -> None:
    """Begin an attempt, or go on with the one that is open, and end it."""
    record, walk = job.record, job.walk
    if not record.attempts or job.attempt.ended is not None:
        record.attempts.append(Attempt(time.time(), job.run.restarts))
        record.state, record.retry_at = State.RUNNING, None
        if not isinstance(job.task, Group):
            record.outputs, record.rendered = {}, None
    attempt, job.state = job.attempt, State.SUCCESS
    try:
        task = await _rendered(job)
        walk.save(record)
        if task.nature == "works":
            await job.durable()
        await _run(job, task)
    except Exception as error:
        job.state, attempt.error = State.FAILED, reason(error)
        if isinstance(job.task, Group):
            walk.fail(record, attempt.error)
    if job.written:
        await _sync_files(job)
    attempt.ended, attempt.state = time.time(), job.state


async def _run(job: Job, task: Task) -> None:
    if not task.timeout:
        outputs = await task.run(job)
    else:
        limit = asyncio.timeout(job.attempt.started + task.timeout - time.time())
        try:
            async with limit:
                outputs = await task.run(job)
        except TimeoutError:
            if not limit.expired():
                raise
            raise Failure(f"it timed out after {task.timeout:g} s") from None
    if outputs:
        job.output(outputs)


async def _sync_files(job: Job) -> None:
    written, job.written = job.written, []
    try:
        await in_thread(job.executor.files.sync, written)
    except OSError as error:
        job.state, job.attempt.error = State.FAILED, reason(error)


async def _rendered(job: Job) -> Task:
    task, record = job.task, job.record
    if not task.dynamic:
        return task
    kept = {key: value for key, value in (record.rendered or {}).items() if key in task.dynamic}
    due = {key: value for key, value in task.dynamic.items() if key not in kept}
    variables = job.variables
    fresh = (
        await in_thread(_render, due, variables)
        if task.rendering_blocks
        else _render(due, variables)
    )
    values = {key: _as_rendered(value) for key, value in kept.items()} | fresh
    if task.nature == "waits":
        record.rendered = from_json(to_json(values))
    nested = {
        key: getattr(task, name)
        for name in task.nested
        if (key := type(task).model_fields[name].alias or name) in task.written
    }
    loading = replace(job.walk.graph.loading, expressions="rendered")
    return type(task).model_validate(task.written | nested | values, context=loading)


def _render(keys: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    rendered = {}
    for key, value in keys.items():
        try:
            rendered[key] = fill_in(value, lambda each: Rendered(template(each).render(variables)))
        except ExpressionError as error:
            raise Failure(f"{key}: {error}") from None
    return rendered


def _as_rendered(value: Any) -> Any:
    return Rendered(value) if isinstance(value, str) else value


def reason(raised: BaseException) -> str:
    """What a user is told. Our own tracebacks go to the service's log."""
    error = first_cause(raised)
    if isinstance(error, ValidationError):
        return presentable(explain(error))
    if isinstance(error, HeadraceError | ExpressionError | OSError):
        return presentable(str(error) or type(error).__name__)
    log.error("a task failed unexpectedly", exc_info=error)
    return f"it failed with {type(error).__name__}, which is a fault in Headrace; see its log"
