"""`headrace check`."""

import sys
from collections.abc import Iterable
from pathlib import Path

from ...config.errors import Invalid
from ...config.settings import SETTINGS_FILE
from ...engine.runs.graph import Graph
from ..catalog import Catalog
from ..project import Project
from ..promises import guarantees, notes
from ..watched import refuse_unknown_names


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
    from ..subflows import subflow_problems  # which loads the run engine

    return subflow_problems(graph, catalog.current)


def print_valid(
    file: str, flow: str, sinks: Iterable[tuple[str, str, str]], remarks: Iterable[str]
) -> None:
    print(f"{file}: {flow} is valid")
    for name, target, promise in sinks:
        print(f"  {name} -> {target}: {promise}")
    for remark in remarks:
        print(f"  {remark}")
