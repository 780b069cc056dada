"""HMAC signatures, over the body exactly as it was sent."""

import base64
import hmac
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ...config.model import Duration, Model, Texts, refuse
from ...config.secrets import conceal


class Scheme(NamedTuple):
    header: str
    encoding: str
    delivery_header: str | None = None


SCHEMES = {
    "hmac": Scheme("X-Signature", "hex"),
    "github": Scheme("X-Hub-Signature-256", "hex", "X-GitHub-Delivery"),
    "shopify": Scheme("X-Shopify-Hmac-Sha256", "base64", "X-Shopify-Webhook-Id"),
    "stripe": Scheme("Stripe-Signature", "hex"),
    "standard": Scheme("webhook-signature", "base64"),
}


class Signature(Model):
    """`signature:` of a webhook."""

    secret: Texts = Field(min_length=1, repr=False)
    """The shared secret. List two while you rotate them."""
    scheme: Literal["hmac", "github", "shopify", "stripe", "standard"] = "hmac"
    """Whose convention to follow. `standard` is Standard Webhooks."""
    header: str | None = None
    """The header with the signature; `X-Signature` for `hmac`. A prefix such as `sha256=` is
    allowed."""
    algorithm: Literal["sha256", "sha384", "sha512", "sha1"] = "sha256"
    """The hash function."""
    encoding: Literal["hex", "base64"] | None = None
    """How the signature is written; `hex` for `hmac`."""
    timestamp_header: str | None = None
    """A header with the time in seconds since 1970. What is signed is then `<time>.<body>`."""
    tolerance: Duration = 300
    """How far a signed time may be from ours."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            usable = all(map(conceal, self.secret)) and all(self._keys)
        except ValueError:
            refuse("a Standard Webhooks secret is whsec_ followed by base64", "secret")
        if not usable:
            refuse("the secret is empty", "secret")
        return self

    @cached_property
    def _keys(self) -> list[bytes]:
        if self.scheme == "standard":
            return [base64.b64decode(each.removeprefix("whsec_") + "==") for each in self.secret]
        return [each.encode() for each in self.secret]

    @property
    def header_name(self) -> str:
        return self.header or SCHEMES[self.scheme].header

    @property
    def delivery_header(self) -> str | None:
        """The header that stays the same when the provider sends an event again."""
        if self.scheme == "standard":
            return self._beside_signature("id")
        return SCHEMES[self.scheme].delivery_header

    def _beside_signature(self, suffix: str) -> str:
        """Standard Webhooks' headers share a prefix, which some senders change: `svix-id`."""
        prefix, _, _ = self.header_name.rpartition("-")
        return f"{prefix}-{suffix}"

    def refusal(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Why the request is not signed rightly, if it is not."""
        scheme = SCHEMES[self.scheme]
        if not (value := headers.get(self.header_name)):
            return f"the header {self.header_name} is missing"
        offered, signed = self._parse(value, headers)
        message = "".join(f"{part}." for part in signed).encode(errors="replace") + body
        in_hex = (self.encoding or scheme.encoding) == "hex"
        digests = [hmac.digest(key, message, self.algorithm) for key in self._keys]
        expected = [each.hex().encode() if in_hex else base64.b64encode(each) for each in digests]
        given = [(each.lower() if in_hex else each).encode(errors="replace") for each in offered]
        if not any(hmac.compare_digest(one, other) for one in expected for other in given):
            return "the signature does not match the body"
        if signed and not (
            signed[-1].isdecimal() and abs(time.time() - float(signed[-1])) <= self.tolerance
        ):
            return f"the signed time is more than {self.tolerance:g} seconds from now"
        return None

    def _parse(self, value: str, headers: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """The signatures offered, and what was signed before the body, ending with its time."""
        if self.scheme == "stripe":
            pairs = [item.strip().partition("=") for item in value.split(",")]
            stamp = next((text for key, _, text in pairs if key == "t"), "")
            return [text for key, _, text in pairs if key == "v1"], [stamp]
        if self.scheme == "standard":
            signed = [headers.get(self._beside_signature(each), "") for each in ("id", "timestamp")]
            return [item[3:] for item in value.split() if item.startswith("v1,")], signed
        signed = [headers.get(self.timestamp_header, "")] if self.timestamp_header else []
        return [value, value.partition("=")[2]], signed
