"""`headrace connections`: list them, and test them."""

import asyncio
from argparse import Namespace
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from ..config.connection import Connection
from ..config.document import Document
from ..config.duckdb import DuckDbFile
from ..config.errors import Invalid, suggest
from ..config.expressions import missing_secret, template
from ..config.model import Loading, explain, templates_in
from ..config.remotes import S3Connection
from ..config.secrets import find_secret, presentable
from ..config.settings import SETTINGS_FILE, AnyConnection, Settings
from ..connections.probing import Step, kind_of, probe
from .logs import printable
from .project import Project

DONE, FAILED = 0, 1


class Entry(NamedTuple):
    name: str
    connection: AnyConnection
    unset: list[str]
    """The secrets that it lacks. Where there are any, `connection` has a stand-in for each."""

    def summary(self) -> dict[str, object]:
        """It holds no secret."""
        address = "" if self.unset else presentable(address_of(self.connection))
        kind = kind_of(self.connection)
        return {"name": self.name, "kind": kind, "address": address, "unsetSecrets": self.unset}

    async def test(self, seconds: float) -> list[Step]:
        if self.unset:
            return [Step("secrets", "", False, missing_secret(name)) for name in self.unset]
        return await probe(self.connection, seconds)


def address_of(connection: AnyConnection) -> str:
    """A URL without the password."""
    if isinstance(connection, DuckDbFile):
        return connection.url
    if isinstance(connection, Connection):
        user, database = connection.login[0], connection.database
        scheme = connection.url.partition(":")[0]
        return f"{scheme}://{user and f'{user}@'}{connection}{database and f'/{database}'}"
    url = connection.url_of(connection.folder) if connection.folder else str(connection)
    elsewhere = isinstance(connection, S3Connection) and connection.endpoint
    return f"{url} at {elsewhere}" if elsewhere else url


def entries(project: Project) -> dict[str, Entry]:
    """Those in `headrace.yaml`, in its order."""
    if not (named := project.settings.connections):
        return {}
    written = Document(project.root / SETTINGS_FILE, SETTINGS_FILE).data["connections"]
    return {
        name: Entry(name, connection, _unset_secrets(source))
        for (name, connection), source in zip(named.items(), written.values(), strict=True)
    }


def _unset_secrets(written: object) -> list[str]:
    names = {name for _, source in templates_in(written) for name in template(source).secrets}
    return sorted(name for name in names if find_secret(name) is None)


def _chosen(project: Project, known: dict[str, Entry], word: str) -> Entry:
    if word in known:
        return known[word]
    if ":" not in word:
        raise Invalid(f"{SETTINGS_FILE} has no connection '{word}'; {suggest(word, known)}")
    try:
        given = {"connections": {"URL": word}}
        connection = Settings.model_validate(given, context=Loading(project.root)).connections[
            "URL"
        ]
    except ValidationError as error:
        raise Invalid(explain(error)) from None
    return Entry(presentable(address_of(connection)), connection, [])


async def list_connections(project: Project, arguments: Namespace) -> int:
    known = entries(project)
    width = max(map(len, known), default=0)
    for entry in known.values():
        summary = entry.summary()
        if arguments.json:
            print(orjson.dumps(summary).decode())
        else:
            where = summary["address"] or f"needs the secret {', '.join(entry.unset)}"
            print(printable(f"{entry.name:{width}}  {summary['kind'] or '?':8}  {where}"))
    return DONE


async def test_connections(project: Project, arguments: Namespace) -> int:
    known = entries(project)
    chosen = [_chosen(project, known, word) for word in dict.fromkeys(arguments.name or known)]
    if not chosen:
        raise Invalid(f"{SETTINGS_FILE} has no connections; give a URL to test")
    results = await asyncio.gather(*(entry.test(arguments.timeout) for entry in chosen))
    for entry, steps in zip(chosen, results, strict=True):
        (_print_json if arguments.json else _print_plain)(entry, steps)
    return DONE if all(step.passed for steps in results for step in steps) else FAILED


def _print_json(entry: Entry, steps: list[Step]) -> None:
    outcome = {"passed": all(step.passed for step in steps), "steps": [s._asdict() for s in steps]}
    print(orjson.dumps(entry.summary() | outcome).decode())


def _print_plain(entry: Entry, steps: list[Step]) -> None:
    failed = dict.fromkeys(step.name for step in steps if not step.passed)
    lines = [f"{entry.name}: {' and '.join(failed) + ' failed' if failed else 'ok'}"]
    for step in steps:
        part = f"{step.part}: " if step.part else ""
        lines.append(
            f"  {'ok' if step.passed else 'FAILED':6}  {step.name:12}  {part}{step.detail}"
        )
        if step.cure:
            lines.append(f"{'':24}{step.cure}")
    print(*map(printable, lines), sep="\n")
