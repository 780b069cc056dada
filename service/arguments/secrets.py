"""The arguments of `headrace secrets`."""

from functools import partial
from typing import Any

from . import add_command, in_project


def add_to(commands: Any) -> None:
    add = partial(add_command, remote=True)
    listing, setting, deleting = (
        in_project(f"commands.secrets:{name}", needs_secrets=False)
        for name in ("list_secrets", "set_secret", "delete_secret")
    )
    group = add(commands, "secrets", listing, "list, store and delete secrets")
    group.set_defaults(json=False)
    actions = group.add_subparsers(metavar="ACTION")
    command = add(actions, "list", listing, "their names, their sources and what needs them")
    command.add_argument("--json", action="store_true", help="JSON Lines")
    add(actions, "set", setting, "store what is on standard input").add_argument("name")
    add(actions, "delete", deleting, "delete a stored one that nothing needs").add_argument("name")
