"""Checking a flow's subflows against the flows that they name."""

from collections.abc import Callable, Iterator

from ..config.document import Document, Location
from ..config.errors import Invalid, suggest
from ..config.expressions import is_template
from ..config.model import templates_in
from ..engine.runs.graph import Graph
from ..tasks.subflow import Subflow


def subflow_problems(graph: Graph, find: Callable[[str], Graph]) -> list[str]:
    """Each with its file and line. `find` raises `Invalid` for a name that no valid flow has."""
    found = [
        ((*node.location, *location), problem)
        for node in graph.nodes.values()
        if isinstance(task := node.task, Subflow)
        if not (task.disabled or is_template(task.flow_name))
        for location, problem in _problems(task, graph, find)
    ]
    if not found:
        return []
    document = Document(graph.source, graph.file)
    return [f"{document.place(location)}: {problem}" for location, problem in found]


def _problems(
    task: Subflow, graph: Graph, find: Callable[[str], Graph]
) -> Iterator[tuple[Location, str]]:
    name = task.flow_name
    try:
        flow = graph.flow if name == graph.flow.name else find(name).flow
    except Invalid as error:
        yield ("flowId",), f"the subflow cannot start: {str(error).splitlines()[0]}"
        return
    if not isinstance(task.inputs, dict) or any(templates_in([*task.inputs])):
        return
    declared = {each.id: each for each in flow.inputs}
    for key, value in task.inputs.items():
        if key not in declared:
            yield ("inputs", key), f"{name} has no input '{key}'; {suggest(key, declared)}"
        elif value not in (None, "") and not any(templates_in(value)):
            try:
                declared[key].take(value)
            except ValueError as error:
                yield ("inputs", key), f"the input '{key}' of {name}: {error}"
    for key, each in declared.items():
        if key not in task.inputs and each.as_far_as_given().required:
            yield ("inputs",), f"{name} requires the input '{key}'"
