"""Flows to start from. Each folder here is a piece of a project, with a `blueprint.yaml`."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from textwrap import dedent
from typing import Any, Literal

import yaml
from pydantic import Field

from ...config.document import Document
from ...config.errors import suggest
from ..api.operation import NotFound, Reply
from ..project import Loaded, Project

DESCRIPTION_FILE = "blueprint.yaml"

Kind = Literal["mysql", "postgres", "kafka", "mqtt", "sftp", "s3"]
EXAMPLES: dict[Kind, str | dict[str, str]] = {
    "mysql": "mysql://user:{{ secret('MYSQL_PASSWORD') }}@127.0.0.1:3306/database",
    "postgres": "postgres://user:{{ secret('POSTGRES_PASSWORD') }}@127.0.0.1:5432/database",
    "kafka": "kafka://127.0.0.1:9092",
    "mqtt": "mqtt://127.0.0.1:1883",
    "sftp": "sftp://user:{{ secret('SFTP_PASSWORD') }}@sftp.example.com/folder",
    "s3": {
        "url": "s3://bucket",
        "accessKeyId": "{{ secret('S3_KEY_ID') }}",
        "secretAccessKey": "{{ secret('S3_KEY') }}",
    },
}
"""A connection of each kind, as `headrace.yaml` would have it."""


class NeededConnection(Reply):
    name: str
    kind: Kind
    purpose: str


class NeededSecret(Reply):
    name: str
    purpose: str


class BlueprintStep(Reply):
    text: str
    """Code is between backticks."""
    command: str | None = None
    """For a shell in the project's folder."""


class Description(Reply):
    """`blueprint.yaml`."""

    title: str
    summary: str
    reads: str
    writes: str
    tags: list[str]
    details: list[str]
    steps: list[BlueprintStep]
    connections: list[NeededConnection] = []
    secrets: list[NeededSecret] = []
    arrivals: list[str] = []
    """The samples that lie where the flow's trigger looks."""
    rank: int = Field(100, ge=1)


@dataclass(frozen=True)
class Blueprint:
    folder: Path
    about: Description

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def runs_at_once(self) -> bool:
        return not (self.about.connections or self.about.secrets)

    @cached_property
    def files(self) -> list[str]:
        """By their paths in a project."""
        paths = (each for each in self.folder.rglob("*") if "__pycache__" not in each.parts)
        names = {str(each.relative_to(self.folder)) for each in paths if each.is_file()}
        return sorted(names - {DESCRIPTION_FILE})

    @property
    def flow_file(self) -> str:
        return next(name for name in self.files if name.startswith("flows/"))

    @property
    def flow(self) -> str:
        return Path(self.flow_file).stem

    @property
    def test_file(self) -> str:
        return f"tests/{self.flow}.yaml"

    @property
    def companions(self) -> list[str]:
        """Its samples, look-ups and tests."""
        return [name for name in self.files if name != self.flow_file]

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    @cached_property
    def given(self) -> str:
        """What its first test gives the flow, as it is written there."""
        text = self.read(self.test_file).decode()
        node = _child(_child(yaml.compose(text), "tests").value[0], "given")
        start, end = node.start_mark, node.end_mark
        return dedent(" " * start.column + text[start.index : end.index]).rstrip() + "\n"

    @cached_property
    def plan(self) -> Loaded:
        """Only to be looked at."""
        stand_ins = {each.name: EXAMPLES[each.kind] for each in self.about.connections}
        return Project(self.folder).lenient(stand_ins).load(self.folder / self.flow_file)


def _child(mapping: Any, name: str) -> Any:
    return next(value for key, value in mapping.value if key.value == name)


@cache
def all_blueprints() -> dict[str, Blueprint]:
    """By id. Those that need the least come first."""
    found = [
        Blueprint(path.parent, Description.model_validate(Document(path, str(path)).data))
        for path in Path(__file__).resolve().parent.glob(f"*/{DESCRIPTION_FILE}")
    ]
    found.sort(key=lambda each: (not each.runs_at_once, each.about.rank, each.id))
    return {each.id: each for each in found}


def find_blueprint(id: str) -> Blueprint:
    if id not in (known := all_blueprints()):
        raise NotFound(f"there is no blueprint '{id}'; {suggest(id, known)}")
    return known[id]
