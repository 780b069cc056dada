"""The spans of one sink's commit: one for the whole, and one for each step of its batches."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...config.errors import HeadraceError
from .. import tracing
from . import MOST_CONTINUED, Attributes, Span, SpanId, Step

if TYPE_CHECKING:
    from ..batch import Batch

MOST_STEPS = 200
"""A large file may commit in one piece."""


class CommitTrace:
    """Under a task, or with one sender, it goes on in that trace.

    With several it has a trace of its own, and each sender's gets a span that links to it.
    """

    def __init__(self, flow: str, sink: str) -> None:
        self._flow, self._sink = flow, sink
        self._steps: list[Step] = []
        self._senders: dict[SpanId, None] = {}
        self._arrived = 0.0

    def add(self, batch: "Batch") -> None:
        if not tracing.exporter:
            return
        self._arrived = self._arrived or batch.arrived
        self._steps += batch.steps[: max(0, MOST_STEPS - len(self._steps))]
        for part in batch.origin.parts:
            for offset, traceparent in part.senders.items():
                is_here = part.start.offset <= offset < part.end.offset
                sender = SpanId.parse(traceparent) if is_here else None
                if sender and len(self._senders) < MOST_CONTINUED:
                    self._senders[sender] = None

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """If it fails, so has the commit."""
        start = time.time()
        try:
            yield
        except Exception as error:
            self.send({}, str(error) if isinstance(error, HeadraceError) else type(error).__name__)
            raise
        if tracing.exporter and (len(self._steps) < MOST_STEPS or name == "commit"):
            self._steps.append(Step(f"{name} {self._sink}", start, time.time()))

    def send(self, counts: Attributes, error: str | None = None) -> None:
        if not (exporter := tracing.exporter):
            return
        senders, end = [*self._senders], time.time()
        parent = tracing.current.get() or (senders.pop() if len(senders) == 1 else None)
        own = tracing.begin(parent, secrets.token_hex())
        about = {"flow": self._flow, "sink": self._sink, **counts}
        whole = Step(f"batch {self._flow}", self._arrived or end, end, about, error)
        exporter.send(Span(own, parent, whole, links=senders), "CONSUMER")
        for number, step in enumerate(self._steps if own.sampled else ()):
            exporter.send(Span(own.named(own.span, number), own, step))
        for sender in senders:
            step = whole._replace(name=f"deliver {self._flow}")
            links = [own] if own.sampled else []
            exporter.send(
                Span(sender.named(own.span, sender.span), sender, step, links), "CONSUMER"
            )
