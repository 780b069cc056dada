"""How a trigger or a query says what a topic's records are."""

from typing import Literal, Self

from pydantic import model_validator

from ...config.kafka import KafkaConnection
from ...config.model import refuse
from ...formats.options import ReadOptions

SELECTORS = ("key", "keyBytes", "topic", "partition", "offset", "time", "headers")


class RecordOptions(ReadOptions):
    connection: KafkaConnection
    """A name from `headrace.yaml`, or a URL."""
    metadata: dict[str, str] = {}
    """Fields to add, each from `key`, `keyBytes`, `topic`, `partition`, `offset`, `time`,
    `headers` or `header.<name>`."""
    envelope: Literal["connect", "debezium"] | None = None
    """`connect` reads the `payload` of Kafka Connect's JSON by its `schema`. `debezium` reads
    change events as upserts and deletes."""

    @model_validator(mode="after")
    def _check_metadata(self) -> Self:
        for name, selector in self.metadata.items():
            if selector not in SELECTORS and not selector.startswith("header."):
                refuse(f"expected one of: {', '.join(SELECTORS)}, header.<name>", "metadata", name)
        return self
