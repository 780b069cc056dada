"""Handing spans to OpenTelemetry's SDK, which sends them from a thread and drops what it cannot."""

import atexit
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from ...config.secrets import presentable
from ...config.tracing import Tracing
from . import Attributes, Span, SpanId

PATH = "/v1/traces"
TIMEOUT_SECONDS = 3
"""A collector that is down delays the end of a command by no more."""
QUEUED_SPANS = 20_000
MAX_CHARACTERS = 500


class Exporter:
    def __init__(self, settings: Tracing | None) -> None:
        self.sample_ratio = settings.sample_ratio if settings else 1
        sender = OTLPSpanExporter(
            settings.endpoint.rstrip("/").removesuffix(PATH) + PATH if settings else None,
            headers=settings.headers if settings else None,
            timeout=TIMEOUT_SECONDS,
        )
        self._queue = BatchSpanProcessor(sender, QUEUED_SPANS, schedule_delay_millis=1000)
        self._scope = InstrumentationScope("headrace", version("headrace"))
        resource = Resource.create()  # from OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES
        if settings or str(resource.attributes["service.name"]).startswith("unknown_service"):
            name = settings.service_name if settings else "headrace"
            resource = resource.merge(Resource({"service.name": name}))
        self._resource = resource
        atexit.register(self._queue.shutdown)

    def send(self, span: Span, kind: str = "INTERNAL") -> None:
        step = span.step
        if not span.id.sampled:
            return
        events = (Event(e.name, _safe(e.attributes), _nanoseconds(e.end)) for e in span.events)
        self._queue.on_end(
            ReadableSpan(
                step.name,
                _context(span.id),
                span.parent and _context(span.parent),
                self._resource,
                _safe(step.attributes),
                list(events),
                [Link(_context(each)) for each in span.links],
                SpanKind[kind],
                status=Status(StatusCode.ERROR, _text(step.error)) if step.error else Status(),
                start_time=_nanoseconds(step.start),
                end_time=_nanoseconds(step.end),
                instrumentation_scope=self._scope,
            )
        )


def _context(id: SpanId) -> SpanContext:
    return SpanContext(id.trace, id.span, False, TraceFlags(int(id.sampled)))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def _text(text: str) -> str:
    return presentable(text)[:MAX_CHARACTERS]


def _safe(attributes: Attributes) -> dict[str, str | int]:
    return {
        f"headrace.{name}": _text(value) if isinstance(value, str) else value
        for name, value in attributes.items()
    }
