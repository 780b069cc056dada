"""The arguments of `headrace dead-letters`."""

from typing import Any

from . import Parser, add_command, add_wait, in_project, letter_id


def add_to(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        return add_command(actions, name, in_project(f"dead_letters:{function}"), summary)

    default = in_project("dead_letters:list_letters")
    group = add_command(commands, "dead-letters", default, "list, replay and drop bad records")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = action("list", "list_letters", "one line for each")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines, with the raw bytes")
    show = action("show", "show_letter", "all about one")
    show.add_argument("id", type=letter_id)
    show.add_argument("--raw", action="store_true", help="only its bytes, as they arrived")
    replay = action("replay", "replay_letters", "send them to the sinks that missed them")
    drop = action("drop", "drop_letters", "delete them for good")
    for command in (replay, drop):
        command.add_argument("flow")
        command.add_argument(
            "id", nargs="*", type=letter_id, default=[], help="default: all of the flow's"
        )
    replay.add_argument("--overwrite", action="store_true", help="even over rows that may be newer")
    add_wait(replay)
