"""The arguments of `headrace run`."""

import argparse
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from . import add_command, add_pairs, add_wait, in_project

if TYPE_CHECKING:
    from ..project import Project


def add_to(commands: Any) -> None:
    handler = in_project("arguments.run:_run")
    run = add_command(commands, "run", handler, "run one flow once", remote=True)
    run.add_argument("flow", help="its file or its name")
    add_pairs(run, "--input")
    add_pairs(run, "--label")
    add_wait(run)


def _run(project: "Project", arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from ...engine.plan import Plan

    if arguments.server:
        from ..commands.run import run_elsewhere

        return run_elsewhere(project, arguments)
    if isinstance(plan := project.find(arguments.flow), Plan):
        from ..commands.once import run_flow

        return run_flow(project, plan, dict(arguments.input), arguments.wait)
    from ..commands.run import run_here

    return run_here(project, arguments)
