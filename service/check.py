"""`headrace check`."""

import sys
from pathlib import Path

from ..config.errors import Invalid
from ..config.secrets import redact
from ..config.settings import SETTINGS_FILE
from ..engine.plan import Plan
from ..engine.runs.graph import Graph
from .catalog import Catalog
from .project import Loaded, Project
from .watched import refuse_unknown_names


def check(root: Path, path: Path | None) -> int:
    """`path` is a flow, a folder of flows, a project, or a project's settings."""
    if path and not path.exists() and not (path := root / path).exists():
        raise Invalid(f"there is no file or folder {path}")
    if path and path.name == SETTINGS_FILE:
        root, path = path.parent, None
    elif path and (path / "flows").is_dir():
        root, path = path, None
    unset: set[str] = set()
    project = Project(root, unset)
    path = path.resolve() if path else project.root / "flows"
    if not (files := [path] if path.is_file() else project.flow_files(path)):
        raise Invalid(f"there are no flows in {path}; start a project with: headrace init")
    flows = project.load_all(files)
    refuse_unknown_names(project, flows)
    errors, catalog = [*flows.errors.values()], Catalog(project)
    for file, plan in flows.plans.items():
        if isinstance(plan, Graph) and (problems := _subflow_problems(plan, catalog)):
            errors += problems
        else:
            _describe(project, file, plan)
    if unset:
        print(f"note: these secrets are not set here: {', '.join(sorted(unset))}", file=sys.stderr)
    if errors:
        raise Invalid("\n".join(errors))
    return 0


def _subflow_problems(graph: Graph, catalog: Catalog) -> list[str]:
    from .subflows import subflow_problems  # which loads the run engine

    return subflow_problems(graph, catalog.current)


def _describe(project: Project, file: Path, plan: Loaded) -> None:
    print(f"{project.name_of(file)}: {plan.flow.name} is valid")
    if isinstance(plan, Plan):
        for name, sink in plan.sinks.items():
            target = redact(sink.target.removeprefix(f"{project.root}/"))
            print(f"  {name} -> {target}: {sink.promise}")
    else:
        tasks_by_note: dict[str, list[str]] = {}
        for name, node in plan.nodes.items():
            for note in (node.task.caveat or "").splitlines():
                tasks_by_note.setdefault(note, []).append(name)
        for note, names in tasks_by_note.items():
            print(f"  {', '.join(names)}: {note}")
    for note in filter(None, (trigger.caveat for trigger in plan.triggers)):
        print(f"  note: {note}")
