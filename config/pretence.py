"""What expressions are told in place of the real secrets and time, while a flow is on trial.

It holds for the whole process, so the service runs its trials in another.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

secrets: Mapping[str, str] | None = None
"""If set, there are no others, and these need no masking."""
_moment: datetime | None = None


def now() -> datetime:
    return _moment or datetime.now(UTC)


@contextmanager
def pretending(stand_ins: Mapping[str, str], moment: datetime | None) -> Iterator[None]:
    global secrets, _moment
    if secrets is not None:
        raise RuntimeError("a process runs one trial at a time")
    secrets, _moment = stand_ins, moment and moment.astimezone(UTC)
    try:
        yield
    finally:
        secrets = _moment = None
