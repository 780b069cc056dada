"""The Java client's `properties`, by which Kestra's flows reach Kafka."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

from pydantic import ValidationInfo

from ...config.expressions import as_text, from_json, is_template
from ...config.model import Model, Printed, refuse

SERVERS, PROTOCOL, RESET = "bootstrap.servers", "security.protocol", "auto.offset.reset"
COMPRESSION, TRANSACTION_MS = "compression.type", "transaction.timeout.ms"
TOPIC_NAME = re.compile(r"[\w.-]{1,249}", re.ASCII)

Compression = Literal["none", "gzip", "snappy", "lz4", "zstd"]
"""Kafka numbers them in this order."""
Honoured = Mapping[str, str]
"""For each property, a regular expression for the values that we can act on."""
_ANY_CLIENT = {SERVERS: ".+", PROTOCOL: "PLAINTEXT|SSL"}
OF_CONSUMER = _ANY_CLIENT | {
    RESET: "earliest|latest",
    "isolation.level": "read_committed",
    "enable.auto.commit": "false",
    "allow.auto.create.topics": "false",
}
OF_PRODUCER = _ANY_CLIENT | {
    "acks": "all|-1",
    "enable.idempotence": "true",
    COMPRESSION: "|".join(get_args(Compression)),
    TRANSACTION_MS: "[0-9]{1,9}",
}


class JavaProperties(Model):
    properties: dict[str, Printed] = {}
    """Kestra's way to name the brokers, in place of `connection`: `bootstrap.servers`."""


def with_connection(data: Any, honoured: Honoured, info: ValidationInfo | None = None) -> Any:
    """For a `before` validator: the keys, with the `connection` that their `properties` mean."""
    if not isinstance(data, dict):
        return data
    if isinstance(properties := data.get("properties"), str):
        if not properties.lstrip().startswith('{"') and is_template(properties):
            return data | {"connection": properties}  # both are checked once they are rendered
        properties = from_json(properties)
    if not isinstance(properties, dict):
        return data
    for name, value in properties.items():
        _check(name, as_text(value), honoured)
    if SERVERS not in properties:
        if PROTOCOL in properties or "connection" not in data:
            refuse(f"'{SERVERS}' is required", "properties")
        return data
    if "connection" in data:
        refuse(f"give either connection or {SERVERS}", "connection")
    servers = as_text(properties[SERVERS])
    if is_template(as_text(properties.get(PROTOCOL))):
        refuse(f"{PROTOCOL} cannot be an expression", "properties", PROTOCOL)
    if not is_template(servers):
        servers = re.sub(r"\s|\w+://", "", servers)
    tls = "?tls=verify" if properties.get(PROTOCOL) == "SSL" else ""
    return data | {"connection": f"kafka://{servers}{tls}"}


def _check(name: str, value: str, honoured: Honoured) -> None:
    if name not in honoured:
        hint = f"it takes {', '.join(honoured)}"
        if name.startswith("ssl."):
            hint = "give a connection with caFile, certFile and keyFile"
        elif name.startswith("sasl."):
            hint = "Kafka logins (SASL) are not supported"
        refuse(f"Headrace cannot honour the property '{name}'; {hint}", "properties", name)
    if not is_template(value) and not re.fullmatch(honoured[name], value.strip()):
        can = honoured[name].replace("|", " or ")
        refuse(f"Headrace can honour {name} only as {can}", "properties", name)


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
