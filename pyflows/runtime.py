"""What a task can ask for while it runs: `context` and `secret`."""

import os
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ..config.errors import Failure, Invalid
from ..config.secrets import find_secret
from .pending import Origin, Pending

MARK = "\x1eheadrace "
"""In a worker's output, it starts a line for the service: a level or SECRET, and a text."""


@dataclass(frozen=True)
class Context:
    flow: str
    run_id: str
    task: str
    attempt: int
    """From 1."""
    date: datetime
    """The instant that the schedule started this run for, or else when the run was created."""
    trigger: dict[str, Any]
    labels: dict[str, str]
    map_index: int | None
    _state: str = field(repr=False)

    def file(self, uri: str) -> Path:
        """Where the file is that a built-in task has output. It must not be changed."""
        from ..state.files import Files

        return Files(Path(self._state)).find(uri)


@dataclass
class Running:
    context: Context | None = None
    connections: dict[str, dict[str, Any]] = field(default_factory=dict)
    state: Path = Path()
    """The project's folder for it."""
    output: int = 1
    """Leads to the service, whatever the task does with its standard output."""


running = Running()


def context() -> Context:
    """The run that this task is part of."""
    if running.context is None:
        raise Invalid("context() belongs in a task, while it runs")
    return running.context


def secret(name: str) -> str:
    """In a task: the secret, which is masked from then on. Elsewhere it can be passed to one."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Invalid(f"{name!r} cannot be the name of a secret")
    if running.context is None:
        return Pending(Origin("secret", name))  # type: ignore[return-value]
    return find(name)


def find(name: str) -> str:
    if (value := find_secret(name)) is None:
        from ..config.expressions import missing_secret

        raise Failure(missing_secret(name))
    tell("SECRET", name)  # it reaches the service before any line that could show it
    return value


def tell(what: str, text: str) -> None:
    lines = "".join(f"{MARK}{what} {line}\n" for line in text.splitlines())
    data = memoryview(lines.encode(errors="backslashreplace"))
    while data:
        data = data[os.write(running.output, data) :]
