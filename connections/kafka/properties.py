"""The `properties` by which Kestra's triggers and tasks reach Kafka."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

from pydantic import Field, ValidationInfo

from ...config.java_properties import UNKNOWN, Properties, read_properties
from ...config.kafka import KafkaCluster
from ...config.kafka_properties import GROUP, SERVERS, check_value, keys_of
from ...config.kafka_properties import RESET as RESET
from ...config.model import Model, refuse

COMPRESSION, TRANSACTION_MS = "compression.type", "transaction.timeout.ms"
TOPIC_NAME = re.compile(r"[\w.-]{1,249}", re.ASCII)

Compression = Literal["none", "gzip", "snappy", "lz4", "zstd"]
"""Kafka numbers them in this order."""
Honoured = Mapping[str, str]
"""The properties that are about the trigger or the task, not its connection. For each, a regular
expression for the values that we can act on."""
OF_CONSUMER = {RESET: "earliest|latest", GROUP: ".+"}
OF_PRODUCER = OF_CONSUMER | {
    COMPRESSION: "|".join(get_args(Compression)),
    TRANSACTION_MS: "[0-9]{1,9}",
}
"""As in Java, a producer passes over those of a consumer."""


class JavaProperties(Model):
    properties: Properties = Field({}, repr=False)
    """Kestra's way to name the brokers and log in, in place of `connection`: the properties of a
    Kafka client, as a map, pasted text, or the name of a file."""


def with_connection(data: Any, honoured: Honoured, info: ValidationInfo) -> Any:
    """For a `before` validator: the keys, with the `connection` that their `properties` mean."""
    if not isinstance(data, dict) or "properties" not in data:
        return data
    if (properties := read_properties(data["properties"], info.context)) is None:
        return {"connection": UNKNOWN} | data | {"properties": {}}
    own = {name: properties.pop(name) for name in honoured if name in properties}
    for name, value in own.items():
        check_value(name, value, honoured[name])
    group = own.pop(GROUP, None)
    if group and honoured is OF_CONSUMER and data.keys().isdisjoint(("group", "groupId")):
        data = data | {"groupId": group}
    data = data | {"properties": {name: value.strip().lower() for name, value in own.items()}}
    keys = keys_of(properties, {})
    if "connection" in data:
        if keys:
            refuse("say how to connect either in connection or in properties", "properties")
        return data
    if "url" not in keys:
        refuse(f"'{SERVERS}' is required", "properties")
    connection = KafkaCluster.model_validate({"properties": properties}, context=info.context)
    return data | {"connection": connection}


def check_topics(names: Collection[str], pattern: str | None, key: str) -> None:
    """`key` is what the pattern is called."""
    if bool(names) == bool(pattern):
        refuse(f"give either topic or {key}")
    for name in names:
        if not TOPIC_NAME.fullmatch(name):
            refuse(f"'{name}' is not a topic name; for a regular expression, use {key}", "topic")
    try:
        re.compile(f"^(?:{pattern})$")
    except re.error as error:
        refuse(f"{key}: {error.msg}", key)
