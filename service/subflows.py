"""Checking a flow's subflows against the flows that they name."""

from collections.abc import Callable, Iterator

from ..config.document import Document, Location
from ..config.errors import Invalid
from ..config.expressions import is_template
from ..engine.runs.graph import Graph, input_problems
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
    yield from input_problems(flow, task.inputs)
