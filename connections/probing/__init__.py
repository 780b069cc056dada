"""Trying a connection step by step, to say which step fails and why. It changes nothing.

Name look-up, TCP and TLS are tried in `network`. The rest is left to the clients that flows use.
"""

import threading
from pkgutil import resolve_name
from typing import Any

from ...config.remotes import S3Connection, SftpConnection
from ...config.settings import AnyConnection
from ...engine.threads import in_thread
from .steps import Step, Trail

__all__ = ["Step", "kind_of", "probe"]

STEP_SECONDS = 5

_importing = threading.Lock()
"""Threads that import the same packages at once can deadlock."""


def kind_of(connection: AnyConnection) -> str:
    if isinstance(connection, SftpConnection):
        return "sftp"
    return "s3" if isinstance(connection, S3Connection) else connection.kind


async def probe(connection: AnyConnection, seconds: float = STEP_SECONDS) -> list[Step]:
    """The steps that were tried, each for at most `seconds`. No text in them holds a secret."""
    # Importing a driver on the event loop would use up the time of the probes under way.
    work = await in_thread(_probe_of, kind_of(connection))
    trail = Trail(seconds)
    with trail.ending_at_failure():
        await work(connection, trail)
    return trail.steps


def _probe_of(kind: str) -> Any:
    """Each kind has a module of its name."""
    with _importing:
        return resolve_name(f"{__name__}.{kind}:probe")
