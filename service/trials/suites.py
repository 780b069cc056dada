"""Finding a project's tests, and running one."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from ...config.document import Document, Location
from ...config.errors import Invalid
from .bench import Limits
from .cases import Case, Suite, read_suite
from .given import Misfit
from .matching import Difference
from .names import check_names
from .trial import Trials
from .verdict import judge

FOLDER = "tests"
SUFFIXES = (".yaml", ".yml")
SHOWN_DIFFERENCES = 20


@dataclass(frozen=True)
class Result:
    file: str
    name: str
    """Empty for a file that cannot be read."""
    verdict: Literal["passed", "failed", "invalid"]
    report: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class FlowTest:
    suite: Suite
    document: Document
    index: int

    @property
    def case(self) -> Case:
        return self.suite.tests[self.index]

    @property
    def flow(self) -> str:
        return self.case.flow or self.suite.flow or ""

    @property
    def line(self) -> int:
        return self.document.line(("tests", self.index))

    async def run(self, trials: Trials) -> Result:
        case, started = self.case, time.monotonic()
        result = partial(Result, self.document.name, case.name)
        try:
            outcome = await trials.run(
                self.flow,
                case.given.over(self.suite.given),
                Limits(case.timeout),
                partial(check_names, case.expect),
            )
        except Misfit as error:
            return result("invalid", f"{self._place(error.location)}: {error}")
        except Invalid as error:
            is_placed = error.args[0].partition(" ")[0].rstrip(":").rpartition(":")[2].isdecimal()
            at = ("tests", self.index, "flow") if case.flow else ("flow",)
            return result(
                "invalid", f"{'' if is_placed else self.document.place(at) + ': '}{error}"
            )
        above = "tests", self.index, "expect"
        report = reported(judge(case.expect, outcome), lambda at: self.document.place(above + at))
        return result("failed" if report else "passed", report, time.monotonic() - started)

    def _place(self, location: Location) -> str:
        """What is given may be the test's own, or the file's."""
        own = "tests", self.index
        if location[:1] == ("expect",):
            return self.document.place((*own, *location))
        given = self.document.data["tests"][self.index].get("given") or {}
        is_own = not location or location[0] in given
        if is_own and len(location) > 1 and isinstance(given[location[0]], dict):
            is_own = location[1] in given[location[0]]
        return self.document.place((*(own if is_own else ()), "given", *location))


def reported(differences: Iterable[Difference], place: Callable[[Location], str]) -> str:
    """A line for each. Items count from 1."""
    rest, lines = iter(differences), []
    for location, message in islice(rest, SHOWN_DIFFERENCES):
        path = "".join(f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in location)
        lines.append(": ".join(filter(None, (place(location), path[1:], message))))
    if more := sum(1 for _ in rest):
        lines.append(f"and {more:,} more")
    return "\n".join(lines)


def files_in(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return sorted(
        each
        for each in path.rglob("*")
        if each.suffix in SUFFIXES
        and each.is_file()
        and not any(part.startswith(".") for part in each.relative_to(path).parts)
    )


def tests_in(path: Path, root: Path) -> Iterator[FlowTest]:
    """Of one file. Raises `Invalid`."""
    whole = path.absolute()
    name = str(whole.relative_to(root) if whole.is_relative_to(root) else path)
    suite, document = read_suite(path, name)
    return (FlowTest(suite, document, index) for index in range(len(suite.tests)))
