"""The `kafka` sink."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import Self

from pydantic import model_validator

from ...config.kafka import KafkaConnection
from ...config.model import Duration, Texts, refuse
from ...connections.kafka.properties import TOPIC_NAME, Compression
from ...engine.contracts import Context, Sink, Writer

POSITIONS_PREFIX = "_headrace_positions."


class KafkaSink(Sink):
    """Writes a record to a Kafka topic for each row, in transactions."""

    guarantee = (
        "exactly once for read_committed consumers: records and positions commit in one transaction"
    )

    connection: KafkaConnection
    """A name from `headrace.yaml`, or a URL."""
    topic: str
    """It must exist."""
    key: Texts = []
    """The field whose text or bytes are the key, or several, which make a JSON object. A row
    without one is a dead letter."""
    value: str | None = None
    """The field whose text or bytes are the value. By default the value is the row, as JSON."""
    headers: dict[str, str] = {}
    """For each header, the field that fills it."""
    deletes: bool = False
    """Pass tombstones on, under their `key`. Otherwise they are filtered."""
    compression: Compression = "none"
    """Of each batch of records."""
    transaction_timeout: Duration = 60
    """How long sending one commit may take, and how long consumers wait for the transaction of a
    process that died and was not replaced."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not TOPIC_NAME.fullmatch(self.topic):
            refuse(f"'{self.topic}' is not a topic name", "topic")
        if self.topic.startswith(POSITIONS_PREFIX):
            refuse("Headrace keeps positions in topics with such a name", "topic")
        if self.deletes and not self.key:
            refuse("deletes need a key", "deletes")
        if not 1 <= self.transaction_timeout <= 24 * 3600:
            refuse("expected between a second and a day", "transactionTimeout")
        return self

    @property
    def target(self) -> str:
        return f"kafka://{self.connection}/{self.topic}"

    @property
    def positions_topic(self) -> str:
        name = POSITIONS_PREFIX + self.topic
        if TOPIC_NAME.fullmatch(name):
            return name
        return f"{name[:200]}.{sha256(name.encode()).hexdigest()[:16]}"

    @property
    def delete_key(self) -> Sequence[str]:
        return self.key if self.deletes else ()

    @property
    def order_matters(self) -> bool:
        return bool(self.key)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Writer]:
        from .writer import TopicWriter

        writer = TopicWriter(self, context)
        try:
            await writer.open()
            yield writer
        finally:
            await writer.close()
