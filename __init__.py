"""Kafka, webhooks and files into MySQL and CSV, exactly once."""

from .config.errors import Halt, Outage
from .pyflows.api import builtin, flow, task, template
from .pyflows.database import connection
from .pyflows.runtime import context, secret

__all__ = [
    "Halt",
    "Outage",
    "builtin",
    "connection",
    "context",
    "flow",
    "secret",
    "task",
    "template",
]
