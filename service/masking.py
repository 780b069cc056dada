"""Keeping the passwords, keys and tokens that a file spells out from leaving the service."""

from ..config.secrets import redact


def masked_text(text: str) -> str:
    return redact(text)
