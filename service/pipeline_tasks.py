"""`pipeline` tasks, as the commands for positions and dead letters find them."""

from ..config.errors import Invalid, suggest
from ..config.flow import pipeline_name
from ..engine.contracts import Context
from ..engine.plan import Plan
from ..engine.runs.graph import Graph
from ..engine.runs.variables import of_flow
from ..tasks.pipeline import Pipeline
from .project import Loaded, Project


def pipeline_tasks(graph: Loaded) -> dict[str, Pipeline]:
    """By the name that their positions and dead letters are kept under."""
    nodes = graph.nodes if isinstance(graph, Graph) else {}
    return {
        pipeline_name(graph.flow.name, name): node.task
        for name, node in nodes.items()
        if isinstance(node.task, Pipeline)
    }


def find_with_tasks(project: Project, name: str) -> tuple[Loaded, dict[str, Pipeline]]:
    """A flow with all its `pipeline` tasks, or with the one that `flow:task` names."""
    flow, _, task = name.partition(":")
    loaded = project.find(flow)
    tasks = pipeline_tasks(loaded)
    if not task:
        return loaded, tasks
    if not (chosen := {key: each for key, each in tasks.items() if each.id == task}):
        raise Invalid(f"there is no pipeline task '{name}'; {suggest(name, tasks)}")
    return loaded, chosen


def plan_between_runs(graph: Graph, task: Pipeline, context: Context) -> Plan | None:
    variables = of_flow(graph.flow, graph.revision, context.root, context.store)
    return task.plan_between_runs(graph.flow, graph.loading, variables)
