"""Printing a run's changes as they are stored."""

from datetime import datetime
from sqlite3 import Connection

from ..config.errors import Invalid
from ..state import runs
from ..state.records import PASSED, LogLine, Run, State, TaskRun
from ..state.store import Store
from .logs import printable

LINES_AT_ONCE = 10_000


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%H:%M:%S}"


def duration(start: float | None, end: float | None) -> str:
    if start is None or end is None:
        return ""
    seconds = end - start
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes = round(seconds / 60)
    return f"{seconds / 60:.1f} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def print_line(line: LogLine) -> None:
    level = "" if line.level == "INFO" else f"{line.level} "
    for text in line.message.splitlines() or [""]:
        print(printable(f"{clock(line.time)} {line.task or 'run'} | {level}{text}"))


class Progress:
    def __init__(self, store: Store, id: str, since: int) -> None:
        self._store, self._id, self._seen = store, id, since
        self._shown: dict[str, State] = {}
        """The tasks that have not ended."""
        self._greeted = False

    async def show(self) -> Run:
        while True:
            run, changes, more = await self._store.read(self._read)
            if not self._greeted:
                print(f"{clock(run.created)} {run.flow}: run {run.id}")
                self._greeted = True
            for change in changes:
                self._print(change)
                self._seen = change.change
            if not more:
                break
        if run.ended:
            why = f": {run.error}" if run.error else ""
            took = duration(run.started or run.created, run.ended)
            print(printable(f"{clock(run.ended)} {run.flow}: {run.state} in {took}{why}"))
            if run.state not in PASSED and not run.refusal:
                print(f"To go on from there: headrace executions restart {run.id}")
        print(end="", flush=True)
        return run

    def _read(self, database: Connection) -> tuple[Run, list[LogLine | TaskRun], bool]:
        if (run := runs.find(database, self._id)) is None:
            raise Invalid(f"the run {self._id} is no longer kept")
        lines = runs.logs(database, run, self._seen, limit=LINES_AT_ONCE)
        records = runs.task_runs(database, run, self._seen, limit=LINES_AT_ONCE)
        changes: list[LogLine | TaskRun] = [*lines, *records]
        changes.sort(key=lambda each: each.change)
        return run, changes[:LINES_AT_ONCE], len(changes) >= LINES_AT_ONCE

    def _print(self, change: LogLine | TaskRun) -> None:
        if isinstance(change, LogLine):
            print_line(change)
        elif change.ended:
            self._shown.pop(change.key, None)
            took = duration(change.created, change.ended) if change.attempts else ""
            print(f"{clock(change.ended)} {change.key} {change.state}{took and ' in '}{took}")
        elif self._shown.get(change.key) is not change.state:
            self._shown[change.key] = change.state
            latest = change.attempts[-1] if change.attempts else None
            moment = (latest.ended or latest.started) if latest else change.created
            print(f"{clock(moment)} {change.key} {change.state}")
