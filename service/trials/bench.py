"""What the parts of one trial share."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from sqlite3 import Connection, connect
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import BaseModel

from ...config.errors import Halt
from ...state.schema import FORMAT, SCHEMA
from ...state.store import Store
from .given import Given
from .outcome import Line, Outcome, SinkRows

if TYPE_CHECKING:
    from .sinks import Target

M = TypeVar("M", bound=BaseModel)


class Limits(NamedTuple):
    seconds: float = 60
    rows: int = 100_000
    """Kept of each sink, and of dead letters, tasks and log lines."""
    skips: bool = False
    """An outside task without a stand-in is skipped. Otherwise it ends the trial."""


class Unmet(Halt):
    """Something outside is needed, and nothing stands in for it."""


class _ScratchStore(Store):
    def _prepare(self, database: Connection) -> None:
        """From a copy, and without waiting for the disk."""
        for setting in ("synchronous=OFF", "journal_mode=MEMORY", "foreign_keys=ON"):
            database.execute(f"PRAGMA {setting}")
        _empty_state().backup(database)


@cache
def _empty_state() -> Connection:
    database = connect(":memory:", check_same_thread=False)
    database.executescript(f"{SCHEMA}; PRAGMA user_version={FORMAT}")
    return database


@cache
def _scratch() -> TemporaryDirectory[str]:
    """One for all of a process's trials, since SQL stages keep a DuckDB for each folder."""
    return TemporaryDirectory(prefix="headrace-trial-")


@dataclass
class Bench:
    root: Path
    given: Given
    limits: Limits
    folder: Path
    store: Store
    closing: ExitStack
    outcome: Outcome = field(default_factory=Outcome)
    targets: dict[tuple[str, str], "Target"] = field(default_factory=dict)
    """By the sink's name in the outcome, and its real target."""
    databases: dict[str, Any] = field(default_factory=dict)
    """By the connection that each stands in for."""

    def note(self, message: str) -> None:
        if message not in self.outcome.notes:
            self.outcome.notes.append(message)

    def called(self, name: str, keys: dict[str, Any]) -> None:
        calls = self.outcome.calls.setdefault(name, [])
        if len(calls) < self.limits.rows:
            calls.append(keys)

    def keep(self, name: str, found: SinkRows) -> None:
        kept = self.outcome.sinks.setdefault(name, found)
        if kept is not found:
            kept.rows += found.rows
            kept.count += found.count
            kept.text = None if found.text is None else (kept.text or "") + found.text
        del kept.rows[self.limits.rows :]


@contextmanager
def bench_for(root: Path, given: Given, limits: Limits) -> Iterator[Bench]:
    folder = Path(_scratch().name, "trial")
    folder.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        store = stack.enter_context(closing(_ScratchStore(folder / "state")))
        yield Bench(root, given, limits, folder, store, stack)


class ToOutcome(logging.Handler):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._lines, self._most = bench.outcome.logs, bench.limits.rows

    def emit(self, record: logging.LogRecord) -> None:
        is_ddl = record.getMessage().startswith(("CREATE ", "ALTER "))  # in the scratch's dialect
        if len(self._lines) < self._most and not is_ddl:
            level = record.levelname.removesuffix("ING")
            self._lines.append(Line("", level, record.getMessage()))


def recast(plugin: BaseModel, model: type[M], **changes: Any) -> M:
    """A plugin's keys in another model, without validating them again."""
    keys = {name: getattr(plugin, name) for name in model.model_fields if hasattr(plugin, name)}
    return model.model_construct(plugin.model_fields_set, **(keys | changes))
