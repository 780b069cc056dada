"""`headrace test`."""

import argparse
import faulthandler
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...config.errors import Invalid
from .. import runtime
from ..logs import printable
from ..trials.cases import suite_schema
from ..trials.junit import as_junit
from ..trials.suites import FOLDER, FlowTest, Result, files_in, tests_in
from ..trials.trial import Trials
from . import DONE, FAILED, INVALID

STUCK_SECONDS = 10


def print_schema() -> int:
    print(json.dumps(suite_schema(), indent=2, ensure_ascii=False))
    return DONE


def run(arguments: argparse.Namespace) -> int:
    root, path = _locate(arguments.project, arguments.path)
    if not (files := files_in(path)):
        raise Invalid(f"there are no tests in {path}; docs/testing.md shows how to write one")
    return runtime.run(_run(Trials(root), files, arguments))


def _locate(project: Path, path: Path | None) -> tuple[Path, Path]:
    """The project, and where its tests are. Without `-C`, a path shows its own project."""
    if path is None:
        return project, project / FOLDER
    if not (path := path if path.exists() else project / path).exists():
        raise Invalid(f"there is no file or folder {path}")
    if (path / "flows").is_dir() and path.name != FOLDER:
        return path, path / FOLDER
    around = (each for each in path.absolute().parents if (each / "flows").is_dir())
    return next(around, project) if project == Path() else project, path


async def _run(trials: Trials, files: Sequence[Path], arguments: argparse.Namespace) -> int:
    results, started = [], time.monotonic()
    for file in files:
        try:
            tests = [e for e in tests_in(file, trials.root) if _is_chosen(e, arguments.words)]
        except Invalid as error:
            results.append(Result(str(error).partition(":")[0], "", "invalid", str(error)))
            _print(results[-1], None)
            continue
        for test in tests:
            with _not_stuck(test.case.timeout + STUCK_SECONDS):
                results.append(await test.run(trials))
            if arguments.verbose or results[-1].verdict != "passed":
                _print(results[-1], results[-2] if len(results) > 1 else None)
    if not results:
        raise Invalid(f"no test has {' or '.join(map(repr, arguments.words))} in its name")
    counts = Counter(each.verdict for each in results)
    summary = ", ".join(f"{counts[v]:,} {v}" for v in ("passed", "failed", "invalid") if counts[v])
    print(f"{summary} in {time.monotonic() - started:.1f} s")
    if arguments.junit:
        arguments.junit.parent.mkdir(parents=True, exist_ok=True)
        arguments.junit.write_bytes(as_junit(results))
    return INVALID if counts["invalid"] else FAILED if counts["failed"] else DONE


def _is_chosen(test: FlowTest, words: Sequence[str]) -> bool:
    names = f"{test.document.name}\n{test.flow}\n{test.case.name}".casefold()
    return not words or any(word.casefold() in names for word in words)


@contextmanager
def _not_stuck(seconds: float) -> Iterator[None]:
    """A user's function that never returns cannot be cancelled. Show where it is, and leave."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _print(result: Result, previous: Result | None) -> None:
    label = {"passed": "ok", "failed": "FAILED", "invalid": "INVALID"}[result.verdict]
    print(printable(f"{label} {result.file}{': ' * bool(result.name)}{result.name}"))
    if not (previous and previous.report == result.report):  # as for each test of a broken flow
        for line in filter(None, result.report.split("\n")):
            print(f"  {printable(line)}")
    sys.stdout.flush()
