"""A task with its expressions filled in."""

from dataclasses import replace
from typing import Any

from ...config.errors import Failure
from ...config.expressions import ExpressionError, Rendered, from_json, template, to_json
from ...config.model import fill_in
from ..threads import in_thread
from .contracts import Task
from .job import Job


async def rendered(job: Job) -> Task:
    """One that waits keeps its values, since they must not come out differently after a crash."""
    task, record = job.task, job.record
    if not task.dynamic:
        return task
    if record.rendered is not None:
        values = _as_rendered(record.rendered)
    elif task.rendering_blocks:
        values = await in_thread(_render, task.dynamic, job.variables)
    else:
        values = _render(task.dynamic, job.variables)
    nested = {
        key: getattr(task, name)
        for name in task.nested
        if (key := type(task).model_fields[name].alias or name) in task.written
    }
    loading = replace(job.walk.graph.loading, expressions="rendered")
    result = type(task).model_validate(task.written | nested | values, context=loading)
    if task.nature == "waits":
        record.rendered = from_json(to_json(values))
    return result


def _render(keys: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in keys.items():
        try:
            values[key] = fill_in(value, lambda each: Rendered(template(each).render(variables)))
        except ExpressionError as error:
            raise Failure(f"{key}: {error}") from None
    return values


def _as_rendered(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_as_rendered, value)]
    if isinstance(value, dict):
        return {key: _as_rendered(item) for key, item in value.items()}
    return Rendered(value) if isinstance(value, str) else value
