"""The project's flows, as the service runs them or as the files are now."""

from collections.abc import Mapping
from typing import NamedTuple

from ..engine.threads import in_thread
from .api.site import Site
from .project import Loaded


class Inventory(NamedTuple):
    plans: Mapping[str, Loaded]
    files: Mapping[str, str]
    """Both by the flow's name."""
    errors: Mapping[str, str]
    """By file. In the service, an earlier version of the file may still be among the plans."""


async def inventory(site: Site) -> Inventory:
    if service := site.supervisor:
        return Inventory(service.plans, service.file_names, service.errors)
    name_of, flows = site.project.name_of, await in_thread(site.project.load_all)
    return Inventory(
        {plan.flow.name: plan for plan in flows.plans.values()},
        {plan.flow.name: name_of(path) for path, plan in flows.plans.items()},
        {name_of(path): error for path, error in flows.errors.items()},
    )
