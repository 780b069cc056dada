"""The arguments of `headrace check` and `headrace schema`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from . import add_command, in_project


def add_to(commands: Any) -> None:
    summary = "validate flows; print each sink's guarantee"
    check = add_command(commands, "check", _check, summary, remote=True)
    check.add_argument("path", nargs="?", type=Path, help="a flow, a folder of them, or a project")
    add_command(commands, "schema", _schema, "print the JSON Schema of a flow, for editors")


def _check(arguments: argparse.Namespace) -> int:
    if arguments.server:
        return in_project("commands.check_remotely:check_there")(arguments)
    from ..commands.check import check

    return check(arguments.project, arguments.path)


def _schema(_: argparse.Namespace) -> int:
    from ..schema import schema_text

    sys.stdout.write(schema_text())
    return 0
