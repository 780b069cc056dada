"""`headrace.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, ValidationInfo

from .connection import Connection
from .duckdb import DuckDbFile
from .kafka import KafkaCluster
from .model import Duration, Model, ProjectPath, Size
from .naming import model_of
from .postgres import PostgresServer
from .remotes import FileServer

AnyConnection = Connection | KafkaCluster | PostgresServer | DuckDbFile | FileServer


def _by_scheme(value: Any, info: ValidationInfo) -> Model:
    return model_of(value).model_validate(value, context=info.context)


UrlOrConnection = Annotated[
    AnyConnection, PlainValidator(_by_scheme, json_schema_input_type=str | AnyConnection)
]


class Settings(Model):
    """The optional `headrace.yaml` beside `flows/`."""

    connections: dict[str, UrlOrConnection] = {}
    """Connections by name, for flows to refer to."""
    allowed_paths: list[ProjectPath] = []
    """Folders outside the project that the file tasks may read and write."""
    log_format: Literal["plain", "json"] = "plain"
    """How log lines are written to standard error."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""
    inbox_size: Size = 256 << 20
    """How much may wait in each flow's inbox, or in its queued runs. Beyond that, its webhook
    answers 429, and its other triggers wait."""
    stall_after: Duration = 45
    """`/healthz` fails when a stage has worked on one batch for this long."""
    drain_timeout: Duration = 20
    """How long a flow may take to finish what it has read, on SIGTERM or a reload, and a
    task to finish on SIGTERM."""
    alert_after: Duration = 60
    """How long a flow must be degraded before an `alert` says `paused`, and well before it says
    `recovered`."""
    workers: int = Field(32, gt=0)
    """How many of each flow's tasks may work at once. Those that only wait do not count."""
    keep_runs_for: Duration = 30 * 86400
    """How long a finished run is kept, with its outputs, logs and files."""
    keep_runs: int = Field(100_000, gt=0)
    """How many finished runs of each flow are kept, at most."""
