"""The graph of a flow."""

from ....config.document import Document
from ....engine.runs.graph import Graph
from ....engine.threads import in_thread
from ....state import revisions
from ....tasks.pipeline import Pipeline
from ...project import Loaded
from ...topology import Topology, topology
from ..operation import Ask, NotFound, Number, operation
from ..site import Site


class GetGraph(Ask):
    flow: str
    """Its name, or `<flow>:<task>` for the stages of a `pipeline` task."""
    revision: Number | None = None
    """By default, the flow as it is now."""


@operation("GET", "/graphs/{flow}")
async def get_graph(site: Site, ask: GetGraph) -> Topology:
    """A flow's triggers with its stages or tasks, and what leads to what."""
    name, _, task = ask.flow.partition(":")
    plan = await (_stored(site, name, ask.revision) if ask.revision else site.flow(name))
    return await in_thread(topology, _stages_of(plan, task) if task else plan)


async def _stored(site: Site, flow: str, number: int) -> Loaded:
    if not (found := await site.read(lambda db: revisions.get(db, flow, number))):
        raise NotFound(f"the flow '{flow}' has no revision {number}")
    return await in_thread(lambda: site.project.lenient().parse(Document(found.source, found.file)))


def _stages_of(graph: Loaded, name: str) -> Loaded:
    node = graph.nodes.get(name) if isinstance(graph, Graph) else None
    if (
        node
        and isinstance(node.task, Pipeline)
        and (plan := node.task.sample_plan(graph.flow.name))
    ):
        return plan
    raise NotFound(f"'{graph.flow.name}' has no pipeline task '{name}' whose stages are known")
