"""The arguments of `headrace test`."""

import argparse
from pathlib import Path
from typing import Any

from . import add_command


def add_to(commands: Any) -> None:
    test = add_command(commands, "test", _test, "run the flows' tests, with no servers")
    add = test.add_argument
    add("path", nargs="?", type=Path, help="a file of tests, a folder of them, or a project")
    add(
        "-k",
        dest="words",
        action="append",
        default=[],
        metavar="TEXT",
        help="only the tests with this in their name, flow or file; may be repeated",
    )
    add("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    add("-v", "--verbose", action="store_true", help="list the tests that pass too")
    add("--schema", action="store_true", help="print the JSON Schema of a file of tests")


def _test(arguments: argparse.Namespace) -> int:
    from ..commands import tests

    return tests.print_schema() if arguments.schema else tests.run(arguments)
