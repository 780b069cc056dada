"""The arguments of `headrace serve` and `headrace token`."""

from typing import Any

from . import add_command, in_project, port


def add_to(commands: Any) -> None:
    serve = add_command(
        commands, "serve", in_project("server:serve"), "run every flow, and the console"
    )
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=port, default=8080, help="default: 8080")
    printing = in_project("commands.token:print_token", needs_secrets=False)
    token = add_command(commands, "token", printing, "print the token for the console and the API")
    token.add_argument("--read-only", action="store_true", help="the one that changes nothing")
