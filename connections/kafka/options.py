"""How a trigger or a query says what a topic's records are."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from ...config.kafka import KafkaConnection
from ...config.model import refuse
from ...formats.envelopes.options import EnvelopeOptions
from ...formats.options import Format, ReadOptions

SELECTORS = ("key", "keyBytes", "topic", "partition", "offset", "time", "headers")

SchemaFormat = Literal["avro", "protobuf", "jsonSchema"]


class RecordOptions(ReadOptions, EnvelopeOptions):
    connection: KafkaConnection
    """A name from `headrace.yaml`, or a URL."""
    format: Literal[Format, SchemaFormat] | None = None  # type: ignore[assignment]
    """By default a value is read by the schema that it names, and otherwise as `json`. `avro`,
    `protobuf` and `jsonSchema` take nothing else. `text` and `bytes` give one field, `value`."""
    reader_schema: int | None = Field(None, ge=0, lt=2**31)
    """The id of a schema. Every value is given as if it had been written with this one. By default
    each has the fields of its own."""
    metadata: dict[str, str] = {}
    """Fields to add, each from `key`, `keyBytes`, `topic`, `partition`, `offset`, `time`,
    `headers` or `header.<name>`."""

    @model_validator(mode="after")
    def _check_metadata(self) -> Self:
        for name, selector in self.metadata.items():
            if selector not in SELECTORS and not selector.startswith("header."):
                refuse(f"expected one of: {', '.join(SELECTORS)}, header.<name>", "metadata", name)
        return self

    @model_validator(mode="after")
    def _check_schemas(self) -> Self:
        key = "format" if self.schema_format else None
        key = key or (None if self.reader_schema is None else "readerSchema")
        if key and not self.connection.schema_registry and "{{" not in self.connection.url:
            refuse("this needs schemaRegistry on the connection", key)
        if key and not self.takes_schemas:
            refuse("a record with a schema has no other format, encoding or records", key)
        return self

    @property
    def schema_format(self) -> str | None:
        return self.format if self.format in get_args(SchemaFormat) else None

    @property
    def takes_schemas(self) -> bool:
        """A value that names a schema is read by it."""
        return self.format == self.schema_format and not (self.encoding or self.records)
