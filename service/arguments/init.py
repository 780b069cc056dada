"""The arguments of `headrace init`."""

import argparse
from pathlib import Path
from typing import Any

from ...config.secrets import use_secrets_of
from . import add_command


def add_to(commands: Any) -> None:
    init = add_command(commands, "init", _init, "start a project, or add a blueprint to one")
    init.add_argument("folder", nargs="?", type=Path)
    add = init.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="show the blueprints")
    add("--blueprint", action="append", metavar="ID", help="its flow, samples and tests")


def _init(arguments: argparse.Namespace) -> int:
    from ..commands.init import add_blueprints, init, list_blueprints

    if arguments.list:
        return list_blueprints()
    folder = arguments.folder or arguments.project
    use_secrets_of(folder)
    return add_blueprints(folder, arguments.blueprint) if arguments.blueprint else init(folder)
