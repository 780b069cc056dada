"""The arguments of `headrace dead-letters`."""

from pathlib import Path
from typing import Any

from . import Parser, add_command, add_wait, in_project, letter_id

PARTS = {
    "raw": "only its bytes, as they arrived",
    "record": "only its record, in the form that replay --with takes",
    "original": "only the bytes that first arrived, before any correction",
}


def add_to(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        handler = in_project(f"commands.dead_letters:{function}")
        return add_command(actions, name, handler, summary, remote=True)

    default = in_project("commands.dead_letters:list_letters")
    summary = "list, correct, replay and drop bad records"
    group = add_command(commands, "dead-letters", default, summary, remote=True)
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = action("list", "list_letters", "one line for each")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines, with the raw bytes")
    action("count", "count_letters", "how many, by flow and reason").add_argument("flow", nargs="?")
    show = action("show", "show_letter", "all about one")
    show.add_argument("id", type=letter_id)
    parts = show.add_mutually_exclusive_group()
    for part, summary in PARTS.items():
        parts.add_argument(f"--{part}", action="store_const", dest="part", const=part, help=summary)
    replay = action("replay", "replay_letters", "send them to the sinks that missed them")
    drop = action("drop", "drop_letters", "delete them for good")
    for command in (replay, drop):
        command.add_argument("flow")
        command.add_argument(
            "id", nargs="*", type=letter_id, default=[], help="default: all of the flow's"
        )
    replay.add_argument("--overwrite", action="store_true", help="even over rows that may be newer")
    summary = "one letter's record, corrected; - is standard input"
    replay.add_argument("--with", dest="correction", type=Path, metavar="FILE", help=summary)
    add_wait(replay)
