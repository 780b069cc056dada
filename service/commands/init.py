"""`headrace init`."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from ...config.errors import Invalid
from ...config.secrets import source_of
from ...config.settings import SETTINGS_FILE
from ..blueprints import EXAMPLES, Blueprint, NeededConnection, all_blueprints, find_blueprint
from ..blueprints.copying import companions_for, create_missing
from ..project import SCHEMA_FILE, Project
from ..schema import schema_text

STARTERS = ("clean-csv", "hello")
SCHEMA_LINE = f"# yaml-language-server: $schema=../{SCHEMA_FILE}\n".encode()
SETTINGS = b"""\
# connections:
#   shop: "mysql://shop:{{ secret('SHOP_PASSWORD') }}@127.0.0.1:3306/shop"
#   events: kafka://127.0.0.1:9092
"""
IGNORED = b".headrace/\nout/\n*.duckdb\n*.duckdb.*\n"
SET_SECRET = "headrace secrets set {}"
WIDTH = 100


def list_blueprints() -> int:
    every = all_blueprints().values()
    ids, titles = max(len(each.id) for each in every), max(len(each.about.title) for each in every)
    print(f"{'BLUEPRINT':{ids}}  {'TITLE':{titles}}  NEEDS")
    for each in every:
        needs = [connection.kind for connection in each.about.connections]
        listed = ", ".join([*needs, *["secrets"] * bool(each.about.secrets)]) or "nothing"
        print(f"{each.id:{ids}}  {each.about.title:{titles}}  {listed}")
    print("\nStart a project with one, or add it to this one: headrace init --blueprint ID")
    return 0


def init(folder: Path) -> int:
    if any((folder / "flows").glob("*")):
        raise Invalid(
            f"{folder / 'flows'} already has flows; to add one, see: headrace init --list"
        )
    _create(folder, map(find_blueprint, STARTERS))
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"Try it: {enter}headrace run orders")
    print("Then a flow of tasks: headrace run hello --input name=you")
    print("For more to start from: headrace init --list")
    return 0


def add_blueprints(folder: Path, ids: Sequence[str]) -> int:
    """To a project, which it starts if there is none."""
    blueprints = [find_blueprint(id) for id in dict.fromkeys(ids)]
    named: Container[str] = ()
    if folder.exists():
        project = Project(folder, unset_secrets=set())
        named = project.settings.connections
        _refuse_rivals(project, blueprints)
    _create(folder, blueprints)
    if folder != Path():
        print(f"\nEnter the project: cd {shlex.quote(str(folder))}")
    for each in blueprints:
        print(f"\n{each.about.title}")
        for number, (text, code) in enumerate(_next_steps(each, named), 1):
            first = f"{number:2}. "
            print(textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=" " * 4))
            if code:
                print(textwrap.indent(code.rstrip(), " " * 6))
    return 0


def _refuse_rivals(project: Project, blueprints: Iterable[Blueprint]) -> None:
    taken = {owner.flow for owner in project.owners()}
    for each in blueprints:
        if each.flow in taken:
            raise Invalid(f"the project already has a flow '{each.flow}', as {each.id} does")
        if os.path.lexists(project.root / each.flow_file):
            raise Invalid(f"the project already has a file {each.flow_file}, as {each.id} does")


def _create(folder: Path, blueprints: Iterable[Blueprint]) -> None:
    files = {SETTINGS_FILE: SETTINGS, ".gitignore": IGNORED}
    if not (folder / SCHEMA_FILE).exists():
        files[SCHEMA_FILE] = schema_text().encode()
    for each in blueprints:
        # The flow comes last, since a running service starts it at once.
        head = SCHEMA_LINE if each.flow_file.endswith(".yaml") else b""
        files |= companions_for(folder, each) | {each.flow_file: head + each.read(each.flow_file)}
        for name in each.about.arrivals:
            if name not in files:
                print(f"left out the sample {folder / name}, since its folder is there already")
    for name in create_missing(folder, files):
        print(f"created {folder / name}")


def _next_steps(blueprint: Blueprint, named: Container[str]) -> Iterator[tuple[str, str | None]]:
    for connection in blueprint.about.connections:
        if connection.name not in named:
            text = f"Add the connection `{connection.name}` to {SETTINGS_FILE}."
            yield f"{text} {connection.purpose}", (example := _example(connection))
            if unset := [n for n in re.findall(r"secret\('(\w+)", example) if not source_of(n)]:
                yield "Set its secrets.", "\n".join(map(SET_SECRET.format, unset))
    if names := [each.name for each in blueprint.about.connections]:
        yield "Test the connections.", f"headrace connections test {' '.join(names)}"
    for secret in blueprint.about.secrets:
        if not source_of(secret.name):
            yield f"Set `{secret.name}`. {secret.purpose}", SET_SECRET.format(secret.name)
    yield from ((step.text, step.command) for step in blueprint.about.steps)


def _example(connection: NeededConnection) -> str:
    value = EXAMPLES[connection.kind]
    if isinstance(value, str):
        return f"connections:\n  {connection.name}: {json.dumps(value)}"
    keys = "".join(f"\n    {key}: {json.dumps(each)}" for key, each in value.items())
    return f"connections:\n  {connection.name}:{keys}"
