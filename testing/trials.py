"""What the `trial` fixture gives. Keys are those of a file of tests, in either spelling."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pytest
import uvloop
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from ..config.errors import Invalid
from ..config.expressions import from_json, to_json
from ..config.model import Model, explain
from ..service.trials.cases import Expect
from ..service.trials.given import Given
from ..service.trials.names import check_names
from ..service.trials.outcome import Outcome
from ..service.trials.suites import FOLDER, FlowTest, files_in, reported, tests_in
from ..service.trials.trial import Trials
from ..service.trials.verdict import judge

M = TypeVar("M", bound=Model)


class Trial:
    def __init__(self, root: Path) -> None:
        self._trials = Trials(root)

    def __call__(self, flow: str, expect: Mapping[str, Any] | None = None, **given: Any) -> Outcome:
        """The test fails if a stand-in is missing, or if the outcome is not as in `expect`."""
        return uvloop.run(self.run(flow, expect, **given))

    async def run(
        self, flow: str, expect: Mapping[str, Any] | None = None, **given: Any
    ) -> Outcome:
        """The same, for a test that has an event loop."""
        expected = None if expect is None else _validated(Expect, expect)
        check = partial(check_names, expected) if expected else None
        outcome = await self._trials.run(flow, _validated(Given, given), check=check)
        report = (
            reported(judge(expected, outcome), lambda _: "") if expected else outcome.unfinished
        )
        if report:
            pytest.fail(report, pytrace=False)
        return outcome

    def run_tests(self, path: str | Path = FOLDER) -> None:
        """Run a file of tests, or a folder of them. The path starts at the project."""
        root = self._trials.root
        if not (files := files_in(root / path)):
            raise Invalid(f"there are no tests in {root / path}")
        self.passes(test for file in files for test in tests_in(file, root))

    def passes(self, tests: Iterable[FlowTest]) -> None:
        results = [uvloop.run(test.run(self._trials)) for test in tests]
        if failed := [f"{each.name}\n{each.report}" for each in results if each.report]:
            pytest.fail("\n\n".join(failed), pytrace=False)


def _validated(model: type[M], keys: Mapping[str, Any]) -> M:
    """Through JSON, so that a float is the number that it prints as."""
    data = from_json(to_json({to_camel(name): value for name, value in keys.items()}))
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid(explain(error)) from None
