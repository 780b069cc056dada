"""The `kafkaProduce` and `kafkaConsume` tasks."""

from typing import Any, Self

from pydantic import AwareDatetime, Field, ValidationInfo, model_validator

from ...config.model import Duration, Texts, Value, refuse, templates_in
from ...connections.kafka.properties import (
    OF_CONSUMER,
    OF_PRODUCER,
    JavaProperties,
    check_topics,
    with_connection,
)
from ...connections.kafka.serdes import Deserializers, Serdes, Serializer
from ...engine.runs.contracts import Outputs, Task
from ...engine.runs.job import Job


class Produce(Task, Serdes, JavaProperties):
    """Sends records to Kafka. Its output is `messagesCount`."""

    topic: str | None = None
    """For the records that name none. It must exist."""
    source: Value = Field(alias="from")
    """A record, a list of them, or the URI of a file of rows. A record has `value`, and perhaps
    `key`, `headers`, `topic`, `partition` and `timestamp`."""
    key_serializer: Serializer = "STRING"
    """How keys become bytes."""
    value_serializer: Serializer = "STRING"
    """How values do. A null value is a tombstone."""
    key_avro_schema: Value = None
    """For `AVRO` keys. It is registered under `<topic>-key`."""
    value_avro_schema: Value = None
    """For `AVRO` values. It is registered under `<topic>-value`."""
    transactional: bool = True
    """Readers of committed records see all of them or none."""

    @model_validator(mode="before")
    @classmethod
    def _connect(cls, data: Any, info: ValidationInfo) -> Any:
        return with_connection(data, OF_PRODUCER, info)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for part, (serde, schema) in self.serdes.items():
            self._need_registry(f"{part}Serializer", serde)
            if (serde == "AVRO") != bool(schema) and not any(templates_in(serde)):
                key = f"{part}AvroSchema" if schema else f"{part}Serializer"
                refuse(f"{part}Serializer: AVRO and {part}AvroSchema go together", key)
        return self

    @property
    def serdes(self) -> dict[str, tuple[str, Any]]:
        return {
            "value": (self.value_serializer, self.value_avro_schema),
            "key": (self.key_serializer, self.key_avro_schema),
        }

    async def run(self, job: Job) -> Outputs:
        from .produce import produce

        return {"messagesCount": await produce(self, job)}


class Consume(Task, Deserializers, JavaProperties):
    """Reads committed records into a file of rows. Its outputs are `uri` and `messagesCount`."""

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
    poll_duration: Duration = 5
    """It ends when no record has come for this long."""
    max_records: int | None = Field(None, gt=0)
    """It ends after this many records."""
    max_duration: Duration | None = None
    """It ends after this long."""

    @model_validator(mode="before")
    @classmethod
    def _connect(cls, data: Any, info: ValidationInfo) -> Any:
        return with_connection(data, OF_CONSUMER, info)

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
