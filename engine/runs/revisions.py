"""The texts that flows have had, as graphs. A run keeps the one that it started with."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from ...config.errors import Invalid
from ...config.flow import Concurrency
from ...config.settings import Settings
from ...state import revisions
from ...state.store import Store
from ..contracts import Owner
from ..threads import in_thread
from .graph import Graph
from .variables import of_flow


class Flows(Protocol):
    """The project's flows. The two methods that give a graph block, and raise `Invalid`."""

    @property
    def root(self) -> Path: ...

    @property
    def settings(self) -> Settings: ...

    def current(self, name: str) -> Graph: ...

    def parse(self, file: str, source: str) -> Graph: ...

    def is_loaded(self, name: str) -> bool: ...

    def is_disabled(self, name: str) -> bool: ...

    def owners(self) -> Collection[Owner]:
        """Every sink that may rightly hold positions. It blocks."""


class Revisions:
    def __init__(self, flows: Flows, store: Store) -> None:
        self.flows, self.store = flows, store
        self.concurrency: dict[str, Concurrency | None] = {}
        """Each flow's current limit, which holds for its older runs too."""
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._loading = asyncio.Lock()
        self._variables: WeakKeyDictionary[Graph, dict[str, Any]] = WeakKeyDictionary()

    async def register(self, graph: Graph) -> None:
        """Store a flow's text as a revision, and take it for the flow's current one."""
        name = graph.flow.name
        if not graph.revision:
            graph.revision = await self.store.write(
                lambda database: revisions.register(database, name, graph.file, graph.source)
            )
        self._graphs[name, graph.revision] = graph
        self.concurrency[name] = graph.flow.concurrency

    async def current(self, flow: str) -> Graph:
        graph = await in_thread(self.flows.current, flow)
        await self.register(graph)
        return graph

    async def graph_of(self, flow: str, revision: int) -> Graph:
        if (flow, revision) not in self._graphs:
            async with self._loading:
                if (flow, revision) not in self._graphs:
                    stored = await self.store.read(lambda db: revisions.find(db, flow, revision))
                    graph = await in_thread(self.flows.parse, *stored)
                    graph.revision, self._graphs[flow, revision] = revision, graph
        return self._graphs[flow, revision]

    def forget_revisions(self) -> None:
        """The settings have changed, and with them perhaps the connections."""
        self._graphs.clear()

    def variables_of(self, graph: Graph) -> dict[str, Any]:
        if graph not in self._variables:
            self._variables[graph] = of_flow(
                graph.flow, graph.revision, self.flows.root, self.store
            )
        return self._variables[graph]

    async def find_limit(self, flow: str) -> None:
        """If its file is gone or invalid, the limit is still that of its latest run."""
        if flow not in self.concurrency:
            with suppress(Invalid):
                await self.current(flow)
                return
            if revision := await self.store.read(partial(revisions.last_used, flow=flow)):
                with suppress(Invalid):
                    self.concurrency[flow] = (await self.graph_of(flow, revision)).flow.concurrency
