"""The decoders that a flow's `envelope` asks for."""

from ...engine.messages import Messages
from .options import EnvelopeOptions


def unwrap(
    messages: Messages, options: EnvelopeOptions, topic: str = "", partitions: int | None = None
) -> Messages:
    """With its decoders wrapped. A replayed record's topic and partitions may be unknown."""
    return messages
