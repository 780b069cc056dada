"""Finding the names in triggers that match no flow."""

from collections.abc import Collection

from ..config.errors import suggest
from .project import Loaded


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
