"""Finding the names in triggers that match no flow."""

from collections.abc import Collection

from ..config.errors import suggest
from .project import Flows, Loaded, Project


def unknown_names(plan: Loaded, plans: Collection[Loaded]) -> list[tuple[int, str]]:
    """What is wrong, with the index of the trigger among the flow's."""
    problems = []
    for trigger in plan.triggers:
        for name, inner in trigger.watched:
            flows = {each.flow.name: each.flow for each in plans}
            if name not in flows:
                problem = f"there is no flow '{name}'; {suggest(name, flows)}"
            elif inner and inner not in (known := [each.name for each in flows[name].triggers]):
                problem = f"the flow '{name}' has no trigger '{inner}'; {suggest(inner, known)}"
            elif trigger.follows_runs and flows[name].pipeline:
                problem = f"'{name}' is a pipeline, which has no runs; use an alert or a deadline"
            else:
                continue
            index = plan.flow.triggers.index(trigger)
            problems.append((index, f"the trigger '{trigger.name}': {problem}"))
    return problems


def refuse_unknown_names(project: Project, flows: Flows) -> None:
    """Move the flows that have one to the errors, unless an invalid file could hold the name."""
    if flows.errors or not any(t.watched for plan in flows.plans.values() for t in plan.triggers):
        return
    others = project.load_all(set(project.flow_files()) - flows.plans.keys())
    known = [*flows.plans.values(), *others.plans.values()]
    for path, plan in [*flows.plans.items()] if not others.errors else ():
        for index, problem in unknown_names(plan, known)[:1]:
            place = project.read(path).place(["triggers", index, "flow"])
            flows.errors[path] = f"{place}: {problem}"
            del flows.plans[path]
