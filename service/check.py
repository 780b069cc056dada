"""`headrace check`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..config.errors import Invalid
from ..config.secrets import redact
from ..config.settings import SETTINGS_FILE
from ..engine.plan import Plan
from ..engine.runs.graph import Graph
from .catalog import Catalog
from .project import Loaded, Project
from .watched import refuse_unknown_names


def files_to_check(root: Path, path: Path | None, unset: set[str]) -> tuple[Project, list[Path]]:
    """`path` is a flow, a folder of flows, a project, or a project's settings."""
    if path and not path.exists() and not (path := root / path).exists():
        raise Invalid(f"there is no file or folder {path}")
    if path and path.name == SETTINGS_FILE:
        root, path = path.parent, None
    elif path and (path / "flows").is_dir():
        root, path = path, None
    project = Project(root, unset)
    path = path.resolve() if path else project.root / "flows"
    if not (files := [path] if path.is_file() else project.flow_files(path)):
        raise Invalid(f"there are no flows in {path}; start a project with: headrace init")
    return project, files


def check(root: Path, path: Path | None) -> int:
    unset: set[str] = set()
    project, files = files_to_check(root, path, unset)
    flows = project.load_all(files)
    refuse_unknown_names(project, flows)
    errors, catalog = [*flows.errors.values()], Catalog(project)
    for file, plan in flows.plans.items():
        if isinstance(plan, Graph) and (problems := _subflow_problems(plan, catalog)):
            errors += problems
        else:
            print_valid(
                project.name_of(file), plan.flow.name, guarantees(plan, project.root), notes(plan)
            )
    if unset:
        print(f"note: these secrets are not set here: {', '.join(sorted(unset))}", file=sys.stderr)
    if errors:
        raise Invalid("\n".join(errors))
    return 0


def _subflow_problems(graph: Graph, catalog: Catalog) -> list[str]:
    from .subflows import subflow_problems  # which loads the run engine

    return subflow_problems(graph, catalog.current)


def guarantees(plan: Loaded, root: Path) -> Iterator[tuple[str, str, str]]:
    """Each sink's name, target and promise."""
    for name, sink in plan.sinks.items() if isinstance(plan, Plan) else ():
        yield name, redact(sink.target.removeprefix(f"{root}/")), sink.promise


def notes(plan: Loaded) -> Iterator[str]:
    tasks_by_note: dict[str, list[str]] = {}
    for name, node in plan.nodes.items() if isinstance(plan, Graph) else ():
        for note in (node.task.caveat or "").splitlines():
            tasks_by_note.setdefault(note, []).append(name)
    yield from (f"{', '.join(names)}: {note}" for note, names in tasks_by_note.items())
    yield from (f"note: {each.caveat}" for each in plan.triggers if each.caveat)


def print_valid(
    file: str, flow: str, sinks: Iterable[tuple[str, str, str]], remarks: Iterable[str]
) -> None:
    print(f"{file}: {flow} is valid")
    for name, target, promise in sinks:
        print(f"  {name} -> {target}: {promise}")
    for remark in remarks:
        print(f"  {remark}")
