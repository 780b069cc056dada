"""A run's log, and its errors as expressions see them."""

import time
from collections import deque
from typing import Any

from ...config.secrets import presentable
from ...state.journal import Journal
from ...state.records import LogLine, Run, TaskRun
from .variables import iso

MAX_LINE_CHARACTERS = 64 << 10
ERROR_LINES = 100


def shortened(message: str) -> str:
    """Secrets are masked first, since half of one would not be found."""
    if len(text := presentable(message)) <= MAX_LINE_CHARACTERS:
        return text
    return f"{text[: MAX_LINE_CHARACTERS - 100]}… ({len(text):,} characters)"


class Logbook:
    def __init__(self, journal: Journal, run: Run) -> None:
        self._journal, self._run = journal, run
        self.change = 0
        """The number of the run's latest log line or change of a task."""
        self.errors: deque[LogLine] = deque(maxlen=ERROR_LINES)

    def next_change(self) -> int:
        self.change += 1
        return self.change

    def write(self, message: str, level: str, record: TaskRun | None) -> LogLine:
        about = (record.key, len(record.attempts)) if record else ("", 0)
        line = LogLine(self.next_change(), *about, time.time(), level, shortened(message))
        self._journal.log(self._run, line)
        if level == "ERROR":
            self.errors.append(line)
        return line

    def error_logs(self) -> list[dict[str, Any]]:
        return [*map(described, [*self.errors])]


def described(line: LogLine) -> dict[str, Any]:
    return {
        "taskId": line.task.partition("[")[0],
        "level": line.level,
        "message": line.message,
        "timestamp": iso(line.time),
    }
