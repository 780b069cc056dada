"""The project's flows of tasks, as the executor asks for them."""

from pathlib import Path

from ..config.document import Document
from ..config.settings import Settings
from ..engine.contracts import Owner
from ..engine.runs.graph import Graph
from .project import Project


class Catalog:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.graphs: dict[str, Graph] = {}
        """By name. The service keeps them current."""

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def settings(self) -> Settings:
        return self.project.settings

    def current(self, name: str) -> Graph:
        if name not in self.graphs:
            self.graphs[name] = self.project.find_graph(name)
        return self.graphs[name]

    def parse(self, file: str, source: str) -> Graph:
        graph = self.project.parse(Document(source, file))
        assert isinstance(graph, Graph)
        return graph

    def is_loaded(self, name: str) -> bool:
        return name in self.graphs

    def is_disabled(self, name: str) -> bool:
        return name in self.graphs and self.graphs[name].flow.disabled

    def owners(self) -> set[Owner]:
        return self.project.owners()
