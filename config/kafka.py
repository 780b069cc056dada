"""Where a Kafka cluster is, and how to log in to it."""

from typing import Annotated

from .connection import EXAMPLES, Connection
from .naming import named_or_given
from .registry import SchemaRegistry


class KafkaCluster(Connection):
    """A `kafka://` URL, or these keys."""

    schema_registry: SchemaRegistry | None = None
    """Where the schemas of Avro, Protobuf and JSON Schema records are."""


KafkaConnection = Annotated[KafkaCluster, named_or_given(KafkaCluster, "kafka", EXAMPLES["kafka"])]
