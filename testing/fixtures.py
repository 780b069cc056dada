"""The pytest plugin: the `trial` fixture, and files of flow tests as pytest's own.

pytest loads this wherever Headrace is installed, so it imports nothing more until it is used.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..service.trials.suites import FlowTest
    from .trials import Trial

_trial = pytest.StashKey["Trial"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("headrace_project", "the folder that holds flows/; by default pytest's root")
    parser.addoption(
        "--headrace", action="store_true", help="also run the YAML tests in the project's tests/"
    )


def _root(config: pytest.Config) -> Path:
    return (config.rootpath / str(config.getini("headrace_project"))).resolve()


def _trial_of(config: pytest.Config) -> "Trial":
    from .trials import Trial

    return config.stash.setdefault(_trial, Trial(_root(config)))


@pytest.fixture
def trial(pytestconfig: pytest.Config) -> "Trial":
    """Runs a Headrace flow without servers: `trial("orders", records=[…]).rows("shop")`."""
    return _trial_of(pytestconfig)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_wanted = parent.config.getoption("headrace") and file_path.suffix in (".yaml", ".yml")
    if is_wanted and file_path.resolve().is_relative_to(_root(parent.config) / "tests"):
        return FlowTests.from_parent(parent, path=file_path)
    return None


class FlowTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from ..config.errors import Invalid
        from ..service.trials.suites import tests_in

        try:
            tests = tests_in(self.path, _root(self.config))
        except Invalid as error:
            raise self.CollectError(str(error)) from None
        for test in tests:
            yield FlowItem.from_parent(self, name=test.case.name, test=test)


class FlowItem(pytest.Item):
    def __init__(self, *, test: "FlowTest", **keys: Any) -> None:
        super().__init__(**keys)
        self._test = test

    def runtest(self) -> None:
        _trial_of(self.config).passes([self._test])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._test.line - 1, self.name
