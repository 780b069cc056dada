"""Where traces go."""

from pydantic import Field, field_validator

from .model import Model
from .secrets import conceal


class Tracing(Model):
    """`tracing:` sends OpenTelemetry traces of runs, tasks and batches, by OTLP over HTTP."""

    endpoint: str = Field(pattern=r"^https?://[^@\s]+$")
    """The collector, such as `http://localhost:4318`. `/v1/traces` is added if it lacks that."""
    headers: dict[str, str] = Field({}, repr=False)
    """For the collector's login."""
    service_name: str = "headrace"
    """What the traces call this service."""
    sample_ratio: float = Field(1, ge=0, le=1)
    """The share of new traces that are sent. One that is continued follows its sender's choice."""

    @field_validator("headers")
    @classmethod
    def _conceal(cls, headers: dict[str, str]) -> dict[str, str]:
        return {name: conceal(value) for name, value in headers.items()}
