"""`headrace secrets`."""

import sys
from argparse import Namespace
from getpass import getpass

from ...config.errors import Invalid
from ...config.settings import SETTINGS_FILE
from ...state.secrets import MAX_BYTES
from ..api.client import connect
from ..api.operations import secrets as operations
from ..api.requests import validated
from ..logs import printable
from ..project import Project


async def list_secrets(project: Project, arguments: Namespace) -> int:
    found: list[operations.SecretSummary] = []
    cursor: str | None = ""
    async with connect(project, arguments) as client:
        while cursor is not None:
            ask = operations.ListSecrets(cursor=cursor)
            page = await client.perform(operations.list_secrets, ask)
            found, cursor = found + page.results, page.next
    width = max((len(each.name) for each in found), default=0)
    for each in found:
        users = [SETTINGS_FILE] * each.in_settings + [flow.name for flow in each.flows]
        line = f"{each.name:{width}}  {each.source or 'MISSING':8}  {', '.join(users) or 'unused'}"
        print(each.model_dump_json(by_alias=True) if arguments.json else printable(line))
    return 0


async def set_secret(project: Project, arguments: Namespace) -> int:
    name = validated(operations.NamedSecret, {"name": arguments.name}).name
    ask = validated(operations.SetSecret, {"name": name, "value": _value(name)})
    async with connect(project, arguments) as client:
        await client.perform(operations.set_secret, ask)
    print(f"Stored {name}.")
    return 0


def _value(name: str) -> str:
    """Never an argument, which the list of processes and the shell's history would show."""
    try:
        if sys.stdin.isatty():
            return getpass(f"{name}: ")
        return sys.stdin.buffer.read(2 * MAX_BYTES).decode().rstrip("\r\n")
    except EOFError:
        return ""
    except UnicodeError:
        raise Invalid("a secret is UTF-8 text; give anything else in base64") from None


async def delete_secret(project: Project, arguments: Namespace) -> int:
    ask = validated(operations.NamedSecret, {"name": arguments.name})
    async with connect(project, arguments) as client:
        await client.perform(operations.delete_secret, ask)
    print(f"Deleted {ask.name}.")
    return 0
