"""Kafka, webhooks and files into MySQL and CSV, exactly once, with task flows around them."""

# Nothing is imported yet: under `python -m`, a project's json.py would still shadow a library.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config.errors import Failure, Halt, Invalid, Outage
    from .pyflows.api import builtin, flow, task, template
    from .pyflows.database import connection, query
    from .pyflows.runtime import context, secret

__all__ = [
    "Failure",
    "Halt",
    "Invalid",
    "Outage",
    "builtin",
    "connection",
    "context",
    "flow",
    "query",
    "secret",
    "task",
    "template",
]
_HOMES = {
    **dict.fromkeys(("Failure", "Halt", "Invalid", "Outage"), "config.errors"),
    **dict.fromkeys(("builtin", "flow", "task", "template"), "pyflows.api"),
    **dict.fromkeys(("context", "secret"), "pyflows.runtime"),
    **dict.fromkeys(("connection", "query"), "pyflows.database"),
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'headrace' has no attribute '{name}'")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
