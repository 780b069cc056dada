"""The arguments of `headrace connections`."""

from typing import Any

from . import add_command, in_project, seconds


def add_to(commands: Any) -> None:
    default = in_project("commands.connections:list_connections", needs_secrets=False)
    group = add_command(commands, "connections", default, "list and test connections", remote=True)
    group.set_defaults(json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = add_command(
        actions, "list", default, "those in headrace.yaml, without secrets", remote=True
    )
    trial = in_project("commands.connections:test_connections", needs_secrets=False)
    test = add_command(
        actions, "test", trial, "connect and log in, and say which step fails", remote=True
    )
    test.add_argument("name", nargs="*", help="names or URLs; default: all")
    test.add_argument(
        "--timeout", type=seconds, default=5, metavar="SECONDS", help="for each step (default: 5)"
    )
    for command in (listing, test):
        command.add_argument("--json", action="store_true", help="JSON Lines")
