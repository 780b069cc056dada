"""The arguments of `headrace init`."""

import argparse
from pathlib import Path
from typing import Any

from . import add_command


def add_to(commands: Any) -> None:
    init = add_command(commands, "init", _init, "start a project")
    init.add_argument("folder", nargs="?", type=Path)


def _init(arguments: argparse.Namespace) -> int:
    from ..scaffold import init

    return init(arguments.folder or arguments.project)
