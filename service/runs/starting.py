"""What starting, restarting, replaying and resuming a run have in common."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ...config.errors import Invalid
from ...config.inputs import Input
from ...engine.runs.graph import Graph
from ...state import paused, revisions
from ...state.files import Files
from ...state.records import Run
from ..api.operation import Conflict, NotFound, Upload
from ..api.site import Site
from ..attending import StoreFiles, with_files

SYSTEM = "system."
USERNAME = "system.username"
CORRELATION = "system.correlationId"


def refuse_system_labels(labels: Mapping[str, str], existing: Mapping[str, str] = {}) -> None:
    for key, value in labels.items():
        if key.startswith(SYSTEM) and key != CORRELATION and existing.get(key) != value:
            raise Invalid(f"the label '{key}' starts with '{SYSTEM}', so only Headrace sets it")


async def refuse_if_stopped(site: Site, flow: str, disabled: bool) -> None:
    """Its run would stay in the queue."""
    if disabled:
        raise Conflict(f"the flow '{flow}' is disabled")
    if await site.read(partial(paused.since, flow=flow)):
        raise Conflict(f"the flow '{flow}' is paused; go on with: headrace flows unpause {flow}")


async def revision_of(site: Site, flow: str, number: int) -> Graph:
    if not await site.read(lambda database: revisions.get(database, flow, number)):
        raise NotFound(f"the flow '{flow}' has no revision {number}")
    return await site.executor.graph_of(flow, number)


async def revision_to_go_on_with(site: Site, run: Run, number: int | None, latest: bool) -> int:
    """For a restart or a replay, if the run and its flow allow one."""
    executor = site.executor
    if run.refusal:
        raise Conflict(f"the run {run.id} could never start, and would not now: {run.refusal}")
    if latest and number:
        raise Invalid("give 'revision' or 'latest', not both")
    with suppress(Invalid):  # its file may be gone
        await executor.current(run.flow)
    await refuse_if_stopped(site, run.flow, executor.flows.is_disabled(run.flow))
    if latest:
        return (await executor.current(run.flow)).revision
    return (await revision_of(site, run.flow, number)).revision if number else run.revision


def file_store(site: Site) -> StoreFiles:
    """Only a command on this machine may name a file by its path."""
    return _with_uploads if site.supervisor else with_files


def _with_uploads(
    declared: Sequence[Input], given: Mapping[str, Any], files: Files, run_id: str
) -> dict[str, Any]:
    values, types = dict(given), {each.id: each.type for each in declared}
    for name, upload in given.items():
        if not isinstance(upload, Upload) or name not in types:
            continue
        if types[name] == "FILE":
            stored = files.new(run_id, upload.name)
            stored.path.write_bytes(upload.content)
            files.sync([stored])
            values[name] = stored.uri
        else:
            try:
                values[name] = upload.content.decode()
            except UnicodeDecodeError:
                raise Invalid(f"the input '{name}': expected UTF-8 text") from None
    return values
