"""The arguments of `headrace run`."""

import argparse
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from . import add_command, add_pairs, add_wait, in_project

if TYPE_CHECKING:
    from ..project import Project


def add_to(commands: Any) -> None:
    run = add_command(commands, "run", in_project("arguments.run:_run"), "run one flow once")
    run.add_argument("flow", help="its file or its name")
    add_pairs(run, "--input")
    add_pairs(run, "--label")
    add_wait(run)


def _run(project: "Project", arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from ...engine.plan import Plan

    plan, inputs = project.find(arguments.flow), dict(arguments.input)
    if isinstance(plan, Plan):
        from ..once import run_flow

        return run_flow(project, plan, inputs, arguments.wait)
    from ..attending import run_graph

    return run_graph(project, plan, inputs, dict(arguments.label))
