"""The arguments of `headrace flows`."""

from typing import Any

from . import add_command, in_project


def add_to(commands: Any) -> None:
    default = in_project("commands.flows:list_flows", needs_secrets=False)
    group = add_command(commands, "flows", default, "list, pause and unpause flows", remote=True)
    group.set_defaults(json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", default, "each one's state, and why", remote=True)
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    for name, summary in (
        ("pause", "read nothing and start no runs until it is unpaused"),
        ("unpause", "go on from its positions"),
    ):
        handler = in_project(f"commands.flows:{name}_flow", needs_secrets=False)
        add_command(actions, name, handler, summary, remote=True).add_argument("flow")
