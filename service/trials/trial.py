"""Trying a flow in this process, which must not be the service's: `apart.py` is for that."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...config.document import Document
from ...config.model import UNSET_SECRET
from ...config.pretence import pretending
from ...engine.runs.graph import Graph
from ...engine.threads import in_thread
from ..project import Loaded, Project
from .bench import Bench, Limits, bench_for
from .given import Given
from .outcome import Outcome


class _AnyConnection(dict[str, Any]):
    """None is ever opened, so one that the settings lack is made up."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return UNSET_SECRET


class _Project(Project):
    """It makes up the secrets and connections that it lacks, and reads each file once."""

    def __init__(
        self, root: Path, secrets: dict[str, str], documents: dict[Path, tuple[object, Document]]
    ) -> None:
        self._unset: set[str] = set()
        super().__init__(root, self._unset)
        self._loading = replace(
            self._loading, connections=_AnyConnection(self.settings.connections)
        )
        self._secrets, self._documents = secrets, documents

    def read(self, path: Path) -> Document:
        version = self.version_of(path)
        if path not in self._documents or self._documents[path][0] != version:
            self._documents[path] = version, super().read(path)
        return self._documents[path][1]

    def parse(self, document: Document) -> Loaded:
        loaded = super().parse(document)
        self._secrets |= dict.fromkeys(self._unset, UNSET_SECRET)
        return loaded

    def find(self, name: str) -> Loaded:
        """A file's name starts at the project, wherever the process is."""
        is_file = (self.root / name).is_file()
        return self.load(self.root / name) if is_file else super().find(name)


class Trials:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._documents: dict[Path, tuple[object, Document]] = {}

    async def run(
        self,
        flow: str | Document,
        given: Given,
        limits: Limits | None = None,
        check: Callable[[Loaded, Callable[[str], Graph]], None] | None = None,
    ) -> Outcome:
        """`flow` is a name, a file or a text. One at a time in a process.

        `check` first sees the flow, and a way to find its subflows.
        Raises `Invalid` for a wrong flow, and `Misfit` if what is given does not suit it.
        """
        secrets, limits = dict(given.secrets), limits or Limits()
        with (
            pretending(secrets, given.now),
            _in_environment(given.secrets),
            bench_for(self.root, given, limits) as bench,
        ):
            project = _Project(self.root, secrets, self._documents)
            loaded = project.find(flow) if isinstance(flow, str) else project.parse(flow)
            if check:
                check(loaded, project.find_graph)
            try:
                async with asyncio.timeout(limits.seconds):
                    await _try(loaded, project, bench)
            except TimeoutError:
                bench.outcome.unfinished = f"it did not end within {limits.seconds:g} s"
            await in_thread(_read_targets, bench)
            return bench.outcome


async def _try(loaded: Loaded, project: Project, bench: Bench) -> None:
    if isinstance(loaded, Graph):
        from .runs import try_tasks

        await try_tasks(loaded, project.settings, bench, project.find_graph)
    else:
        from .pipelines import try_pipeline

        await try_pipeline(loaded, project.settings, bench)


def _read_targets(bench: Bench) -> None:
    for target in bench.targets.values():
        for name, rows in target.contents():
            bench.keep(name, rows)


@contextmanager
def _in_environment(secrets: Mapping[str, str]) -> Iterator[None]:
    """That is where the workers of Python flows find them."""
    usable = {n: v for n, v in secrets.items() if n.isidentifier() and "\0" not in v}
    before = {name: os.environ[name] for name in usable if name in os.environ}
    os.environ.update(usable)
    try:
        yield
    finally:
        for name in usable:
            del os.environ[name]
        os.environ.update(before)
