"""The arguments of `headrace preview`."""

import argparse
import re
from pathlib import Path
from typing import Any

from . import add_command, count

READER_OPTIONS = (
    *("format", "encoding", "separator", "header", "skipRows", "nullMarker"),
    *("sheet", "members", "records"),
)


def add_to(commands: Any) -> None:
    preview = add_command(commands, "preview", _preview, "show how a file would be read")
    preview.add_argument("file", type=Path)
    preview.add_argument("--rows", type=count, default=10, metavar="N", help="default: 10")
    add = preview.add_argument_group("reader options, as a flow has them").add_argument
    for name in READER_OPTIONS:
        add("--" + re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", name), dest=name)


def _preview(arguments: argparse.Namespace) -> int:
    from ..commands.preview import preview

    given = {name: vars(arguments)[name] for name in READER_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    return preview(arguments.project / arguments.file, arguments.rows, options)
