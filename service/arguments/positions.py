"""The arguments of `headrace positions`."""

from typing import Any

from . import Parser, add_command, in_project


def add_to(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        handler = in_project(f"commands.positions:{name}_positions")
        return add_command(actions, name, handler, summary, remote=True)

    default = in_project("commands.positions:show_positions")
    summary = "show, move and reset sinks' positions"
    group = add_command(commands, "positions", default, summary, remote=True)
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    show = action("show", "each sink's position in each stream")
    show.add_argument("flow", nargs="?")
    show.add_argument("--json", action="store_true", help="JSON Lines")
    move = action("move", "take over a renamed flow's or sink's positions")
    move.add_argument(
        "--from", dest="previous", required=True, metavar="FLOW[/SINK]", help="the old name"
    )
    reset = action("reset", "read streams again, or skip ahead")
    reset.add_argument("--stream", help="only this stream, topic, topic/partition or file")
    reset.add_argument(
        "--to", default="earliest", help="earliest (default), latest, an offset or a time"
    )
    for command in (move, reset):
        command.add_argument("flow")
        command.add_argument("--sink", help="only this sink")
