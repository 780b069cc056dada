"""The `kafkaProduce` and `kafkaConsume` tasks."""

from typing import Any, Self

from pydantic import AwareDatetime, Field, model_validator

from ...config.kafka import KafkaConnection
from ...config.model import Duration, Texts, Value, refuse, templates_in
from ...connections.kafka.properties import (
    OF_CONSUMER,
    OF_PRODUCER,
    JavaProperties,
    check_topics,
    with_connection,
)
from ...connections.kafka.serdes import Serde
from ...engine.runs.contracts import Outputs, Task
from ...engine.runs.job import Job


class Produce(Task, JavaProperties):
    """Sends records to Kafka. Its output is `messagesCount`."""

    connection: KafkaConnection
    """A name from `headrace.yaml`, or a URL."""
    topic: str | None = None
    """For the records that name none. It must exist."""
    source: Value = Field(alias="from")
    """A record, a list of them, or the URI of a file of rows. A record has `value`, and perhaps
    `key`, `headers`, `topic`, `partition` and `timestamp`."""
    key_serializer: Serde = "STRING"
    """How keys become bytes."""
    value_serializer: Serde = "STRING"
    """How values do. A null value is a tombstone."""
    transactional: bool = True
    """Readers of committed records see all of them or none."""

    @model_validator(mode="before")
    @classmethod
    def _connect(cls, data: Any) -> Any:
        return with_connection(data, OF_PRODUCER)

    async def run(self, job: Job) -> Outputs:
        from .produce import produce

        return {"messagesCount": await produce(self, job)}


class Consume(Task, JavaProperties):
    """Reads committed records into a file of rows. Its outputs are `uri` and `messagesCount`."""

    connection: KafkaConnection
    """A name from `headrace.yaml`, or a URL."""
    topic: Texts = []
    """One topic or several."""
    topic_pattern: str | None = None
    """A regular expression for whole topic names, in place of `topic`."""
    partitions: list[int] = []
    """Only these partitions of each topic."""
    group_id: str | None = None
    """With a group, each run takes the records that no earlier one has."""
    since: AwareDatetime | None = None
    """Where to start in a partition for which there is no group's offset."""
    key_deserializer: Serde = "STRING"
    """How keys are read."""
    value_deserializer: Serde = "STRING"
    """How values are read."""
    poll_duration: Duration = 5
    """It ends when no record has come for this long."""
    max_records: int | None = Field(None, gt=0)
    """It ends after this many records."""
    max_duration: Duration | None = None
    """It ends after this long."""

    @model_validator(mode="before")
    @classmethod
    def _connect(cls, data: Any) -> Any:
        return with_connection(data, OF_CONSUMER)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(templates_in([self.topic, self.topic_pattern])):
            check_topics(self.topic, self.topic_pattern, "topicPattern")
        if self.partitions and self.topic_pattern:
            refuse("partitions goes with topic, not with topicPattern", "partitions")
        return self

    @property
    def repeatable(self) -> bool:
        return True

    async def run(self, job: Job) -> Outputs:
        from .consume import consume

        return await consume(self, job)
