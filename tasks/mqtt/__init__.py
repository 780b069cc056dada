"""The `mqttPublish` and `mqttSubscribe` tasks."""

from typing import Self

from pydantic import Field, model_validator

from ...config.expressions import is_template
from ...config.model import Duration, Value, refuse
from ...connections.mqtt.options import ClientOptions, Serde, SessionOptions
from ...connections.mqtt.topics import check_name
from ...engine.runs.contracts import Outputs, Task
from ...engine.runs.job import Job


class Publish(Task, ClientOptions):
    """Publishes MQTT messages. Its output is `messagesCount`."""

    topic: str
    """Where they go."""
    source: Value = Field(alias="from")
    """A payload, a list of them, or the URI of a file of rows. A lone text is a URI, except with
    `serdeType: STRING`."""
    serde_type: Serde = "JSON"
    """How payloads become bytes. `BYTES` takes base64. A null is an empty payload."""
    qos: int = Field(1, ge=0, le=2)
    """With 1 or 2, the task ends once the broker has every message."""
    retain: bool = False
    """The broker keeps the last one for later subscribers."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            if not is_template(self.topic):
                check_name(self.topic)
        except ValueError as error:
            refuse(str(error), "topic")
        return self

    async def run(self, job: Job) -> Outputs:
        from .publish import publish

        return {"messagesCount": await publish(self, job)}


class Subscribe(Task, SessionOptions):
    """Takes MQTT messages into a file of rows. Its outputs are `uri` and `messagesCount`. With
    neither limit, it ends once it has what the broker has kept since the last run."""

    serde_type: Serde = "JSON"
    """How payloads are read."""
    max_records: int | None = Field(None, gt=0)
    """It ends after this many messages."""
    max_duration: Duration | None = None
    """It ends after this long."""

    @property
    def repeatable(self) -> bool:
        return True

    @property
    def caveat(self) -> str:
        return f"takes a message at {'least' if self.qos else 'most'} once"

    async def run(self, job: Job) -> Outputs:
        from .subscribe import subscribe

        return await subscribe(self, job)
