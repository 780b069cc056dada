"""In a worker: from a flow's sources to its graph, within a time limit."""

import faulthandler
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from ..config.errors import Invalid
from . import modules
from .api import Flow
from .modules import Code, Problem, problem_of
from .tracing import Trace

STUCK_SECONDS = 5


class Description(NamedTuple):
    document: dict[str, Any]
    line: int
    task_lines: list[int]


class _Overdue(BaseException):
    """No `except Exception` in the user's code may swallow it."""


def describe(code: Code, seconds: float) -> Description | Problem:
    if isinstance(trace := load(code, seconds), Problem):
        return trace
    line = _first_line(trace.function)
    try:
        document, lines = trace.document()
    except Exception as error:
        return problem_of(error)._replace(place=f"{code.name(code.main)}:{line}")
    return Description(document, line, lines)


def load(code: Code, seconds: float) -> Trace | Problem:
    line = 1
    try:
        with _deadline(seconds):
            found = [each for each in vars(modules.load(code)).values() if type(each) is Flow]
            own = [*{each: None for each in found if each.function.__module__ == modules.MAIN}]
            if not own:
                raise Invalid("no function at the top level of the file has @flow")
            line = _first_line(own[-1].function)
            if len(own) > 1:
                raise Invalid("a file holds one flow; put this one in another")
            return Trace(own[0].function, own[0].keys)
    except BaseException as error:
        problem = problem_of(error)
        if isinstance(error, _Overdue):
            slow = f"loading took more than {seconds:g} s, and was here; move slow work into a task"
            problem = Problem(problem.place, slow)
        return problem._replace(place=problem.place or f"{code.name(code.main)}:{line}")


def _first_line(function: Any) -> int:
    return int(function.__code__.co_firstlineno)


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> NoReturn:
        raise _Overdue

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + STUCK_SECONDS, exit=True)  # stuck outside Python
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        faulthandler.cancel_dump_traceback_later()
