"""What an editor asks about a text that is not saved yet."""

from functools import cache
from typing import Any

from pydantic import ConfigDict, Field

from ....config.errors import Invalid
from ....engine.threads import in_thread
from ...editing.folder import objection
from ...editing.review import Review, Subject, findings, review
from ...editing.saving import open_file, running_flows
from ...reference import PluginReference, PluginSummary, plugin_summaries, reference_of
from ...schema import flow_schema
from ..operation import Ask, NotFound, Page, Reply, operation
from ..site import Site
from .files import FileName, SourceText
from .service import Nothing


class Unsaved(Ask):
    file: FileName = "flows/flow.yaml"
    """Where it would be saved. Its ending tells the language."""
    source: SourceText


class CheckFlow(Unsaved):
    helpers: dict[FileName, SourceText] = Field({}, max_length=200)
    """The modules that a Python flow imports, by file, where they differ from the service's."""
    alone: bool = False
    """Do not compare it with the service's other flows."""
    syntax_only: bool = False
    """Parse a Python file, and do not run it."""


@operation("POST", "/flow-files/check", "try")
async def check_flow(site: Site, ask: CheckFlow) -> Review:
    """Validate a text against the service's connections and secrets, and describe its flow."""
    folder, file = await open_file(site, ask.file)
    if why := next(filter(None, map(objection, ask.helpers)), None):
        raise Invalid(f"helpers: {why}")
    subject = Subject(file.name, ask.source, ask.source, ask.helpers)
    try:
        subject = subject._replace(text=await in_thread(folder.restore, file, ask.source))
    except Invalid as error:
        return Review(problems=[*findings(str(error), subject)])
    flows = None if ask.alone else running_flows(site)
    return await in_thread(review, site.project, subject, flows, not ask.syntax_only)


class FlowSchema(Reply):
    model_config = ConfigDict(extra="allow")

    properties: dict[str, Any]


@cache
def _schema() -> FlowSchema:
    return FlowSchema(**flow_schema())


@operation("GET", "/schema")
async def get_schema(site: Site, ask: Nothing) -> FlowSchema:
    """The JSON Schema of a flow, with every installed plugin."""
    return await in_thread(_schema)


@operation("GET", "/plugins")
async def list_plugins(site: Site, ask: Nothing) -> Page[PluginSummary]:
    """The installed triggers, sources, transforms, sinks, tasks and conditions, in one page."""
    return Page[PluginSummary](results=await in_thread(plugin_summaries))


class GetPlugin(Ask):
    title: str
    """Such as `mysql sink`, or `Flow` for the keys of a flow itself."""


@operation("GET", "/plugins/{title}")
async def get_plugin(site: Site, ask: GetPlugin) -> PluginReference:
    """A plugin's keys, with their values, defaults and meanings."""
    if found := await in_thread(reference_of, ask.title):
        return found
    raise NotFound(f"there is no plugin '{ask.title}'; see /plugins")
