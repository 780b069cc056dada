"""How a flow says what its records are wrapped in."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator
from pydantic.alias_generators import to_camel

from ...config.model import Model, refuse

UNAVAILABLE = "__debezium_unavailable_value"
SHORTEST_PLACEHOLDER = 8


def placeholder_bytes(placeholder: str) -> bytes:
    digits = placeholder.removeprefix("hex:")
    return placeholder.encode() if digits == placeholder else bytes.fromhex(digits)


def _placeholder(value: str) -> str:
    if len(placeholder_bytes(value)) < SHORTEST_PLACEHOLDER:
        raise ValueError(f"with fewer than {SHORTEST_PLACEHOLDER} bytes, data would pass for it")
    return value


class EnvelopeOptions(Model):
    envelope: Literal["connect", "debezium", "none"] | None = None
    """`connect` for Kafka Connect's `{"schema", "payload"}`, `debezium` for change events. With
    `none`, records that look like either are taken as they are."""
    history: bool = False
    """Give each change event as a row, with `_op` and `_source`, in place of applying it."""
    values_as_sent: bool = False
    """Take change events that do not name their types, as in JSON without schemas. A decimal is
    then base64 and a date a number, unless `columns` declares them."""
    truncates: Literal["apply", "ignore"] | None = None
    """By default a truncate is applied if its topic has one partition, is named for its table and
    feeds a table of its own. Otherwise it is a dead letter."""
    unavailable_value: Annotated[str, AfterValidator(_placeholder)] = UNAVAILABLE
    """The connector's `unavailable.value.placeholder`."""

    @model_validator(mode="after")
    def _check_envelope(self) -> Self:
        for name in ("history", "values_as_sent", "truncates"):
            if getattr(self, name) and self.envelope != "debezium":
                refuse(f"{to_camel(name)} needs envelope: debezium", to_camel(name))
        return self

    @property
    def applies_changes(self) -> bool:
        return self.envelope == "debezium" and not self.history

    @property
    def reads_one_topic(self) -> bool:
        return True

    def for_query(self) -> Self:
        """A query sees what the topic holds: every event, and any envelope that is not declared."""
        shown = {"envelope": self.envelope or "none", "history": self.envelope == "debezium"}
        return self.model_copy(update=shown)
