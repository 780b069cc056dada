"""OpenTelemetry traces. A span is sent whole once its work has ended, from the times on record.

So nothing is held open while a run is paused, and a trace goes on across restarts.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from ...config.tracing import Tracing

if TYPE_CHECKING:
    from .export import Exporter

HEADER = "traceparent"
MOST_CONTINUED = 100
"""Of the senders' traces, for one commit."""
ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)

Attributes = Mapping[str, str | int]


class SpanId(NamedTuple):
    trace: int
    span: int
    sampled: bool

    @classmethod
    def parse(cls, traceparent: str | None) -> "SpanId | None":
        """Only a later version of the header than 00 may have more fields."""
        found = TRACEPARENT.fullmatch((traceparent or "").strip())
        if not found or (found[1] == "00" and found[5]):
            return None
        return cls(int(found[2], 16), int(found[3], 16), bool(int(found[4], 16) & 1))

    def __str__(self) -> str:
        return f"00-{self.trace:032x}-{self.span:016x}-{self.sampled:02x}"

    def named(self, *parts: object) -> "SpanId":
        """Another span of this trace, the same for the same parts."""
        return self._replace(span=_number(parts) >> 192 or 1)


class Step(NamedTuple):
    name: str
    start: float
    end: float
    attributes: Attributes = {}
    error: str | None = None


class Span(NamedTuple):
    id: SpanId
    parent: SpanId | None
    step: Step
    links: Sequence[SpanId] = ()
    events: Sequence[Step] = ()


exporter: "Exporter | None" = None
"""None while tracing is off."""
current = ContextVar[SpanId | None]("current", default=None)
"""The task that is running."""


def configure(settings: Tracing | None) -> None:
    """Without settings, OpenTelemetry's own variables may name a collector."""
    global exporter
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if not (exporter or is_disabled) and (settings or any(map(os.environ.get, ENDPOINT_VARIABLES))):
        from .export import Exporter

        exporter = Exporter(settings)


def begin(parent: SpanId | None, *parts: object) -> SpanId:
    """A span in the parent's trace, or in a new one. It is the same for the same parts."""
    trace = _number(parts[:1]) >> 128
    is_chosen = exporter is not None and trace < exporter.sample_ratio * 2**128
    return (parent or SpanId(trace, 0, is_chosen)).named(*parts)


def passed_on(name: str = HEADER) -> dict[str, str]:
    """For a request or a process that the current task starts."""
    return {name: str(span)} if (span := current.get()) else {}


def _number(parts: tuple[object, ...]) -> int:
    return int.from_bytes(sha256(repr(parts).encode()).digest())
