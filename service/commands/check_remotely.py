"""`headrace check --server`: the files here, against a service's connections and secrets."""

from argparse import Namespace
from pathlib import Path

from ...config.errors import Invalid
from ...pyflows import sources
from ..api.client import connect
from ..api.operations.editing import CheckFlow, check_flow
from ..editable import text_of
from ..project import Project
from .check import files_to_check, print_valid


async def check_there(project: Project, arguments: Namespace) -> int:
    project, files = files_to_check(arguments.project, arguments.path, set())
    errors: list[str] = []
    files_of: dict[str | None, str] = {}
    async with connect(project, arguments) as client:
        for path in files:
            name = project.name_of(path)
            try:
                review = await client.perform(check_flow, _ask(project, path))
            except Invalid as error:
                errors.append(str(error))
                continue
            if not (review.valid and review.flow):
                errors.append(review.errors(name) or f"{name}:1: it has no flow")
            elif (first := files_of.setdefault(review.flow, name)) != name:
                errors.append(f"{name}:1: {first} has the id '{review.flow}' too")
            else:
                sinks = ((each.sink, each.target, each.promise) for each in review.guarantees)
                print_valid(name, review.flow, sinks, review.notes)
    if errors:
        raise Invalid("\n".join(errors))
    return 0


def _ask(project: Project, path: Path) -> CheckFlow:
    folder = project.imports_of(path)
    files = sources.with_helpers(path, folder) if path.suffix == ".py" else [path]
    texts = {
        f"flows/{each.relative_to(folder)}": text_of(each, project.name_of(each)) for each in files
    }
    file = f"flows/{path.relative_to(folder)}"
    return CheckFlow(file=file, source=texts.pop(file), helpers=texts, alone=True)
