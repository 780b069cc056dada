"""Where a Kafka cluster is, and how to log in to it."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from .connection import EXAMPLES, Connection, is_loopback
from .expressions import is_template
from .java_properties import UNKNOWN, Properties, read_properties
from .kafka_properties import SERVERS, keys_of
from .model import Model, ProjectPath, refuse
from .naming import named_or_given
from .registry import SchemaRegistry
from .secrets import conceal

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER"]


class OAuth(Model):
    """Where the token for OAUTHBEARER comes from: `token`, `tokenFile` or `tokenUrl`."""

    token: str | None = Field(None, repr=False)
    """A token that stays the same."""
    token_file: ProjectPath | None = None
    """A file that something else keeps a fresh token in. It is read for each login."""
    token_url: str | None = Field(None, repr=False)
    """The token endpoint of an OpenID Connect provider, for the client credentials grant."""
    client_id: str | None = None
    """For `tokenUrl`."""
    client_secret: str | None = Field(None, repr=False)
    """For `tokenUrl`."""
    scope: str | None = None
    """For `tokenUrl`."""
    ca_file: ProjectPath | None = None
    """Trust these certificates for `tokenUrl`, not the system's. In PEM, PKCS#12 or JKS."""
    ca_password: str | None = Field(None, repr=False)
    """Of that trust store."""
    extensions: dict[str, str] = {}
    """Sent to the broker with the token, such as Confluent Cloud's `logicalCluster`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for secret in (self.token, self.client_secret, self.ca_password):
            conceal(secret or "")
        if sum(map(bool, (self.token, self.token_file, self.token_url))) != 1:
            refuse("OAUTHBEARER needs one of token, tokenFile and tokenUrl")
        if self.token_url and not (self.client_id and self.client_secret):
            refuse("a token endpoint needs clientId and clientSecret")
        for name, value in self.extensions.items() if isinstance(self.extensions, dict) else ():
            if not re.fullmatch("[A-Za-z]+", name) or name == "auth" or not value.isprintable():
                refuse("an extension is a name of letters, and printable text", "extensions", name)
        return self


class KafkaCluster(Connection):
    """A `kafka://` URL, or these keys. Most can also follow the URL, as in
    `?sasl=SCRAM-SHA-512`."""

    url: str = Field("", repr=False)
    """`kafka://host:port,host:port`, or `kafka://user:password@host:port`."""
    username: str | None = None
    """Where it is not in the URL. For Kerberos, the principal."""
    sasl: Mechanism | None = None
    """How to log in. The default is `OAUTHBEARER` with `oauth`, `GSSAPI` (Kerberos) with `keytab`,
    and `PLAIN` with a user name."""
    keytab: ProjectPath | None = None
    """For Kerberos, in place of `password`. With neither, the ticket from `kinit` is used."""
    kerberos_service: str = "kafka"
    """The first part of the brokers' principals."""
    oauth: OAuth | None = None
    """Where the token for OAUTHBEARER comes from."""
    client_id: str = Field("headrace", max_length=255)
    """What the brokers' logs and quotas call Headrace."""
    properties: Properties = Field({}, repr=False)
    """The same in Kafka's own words, for Java or librdkafka: a map, pasted text, or the name of a
    file. Keys beside it win."""
    schema_registry: SchemaRegistry | None = None
    """Where the schemas of Avro, Protobuf and JSON Schema records are."""

    @model_validator(mode="before")
    @classmethod
    def _take_properties(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        beside = {key: value for key, value in data.items() if key != "properties"}
        properties = read_properties(data.get("properties", {}), info.context)
        if properties is None:
            return {"url": beside.get("url", UNKNOWN)}
        keys = keys_of(properties, beside)
        if ("url" in keys) == ("url" in beside):
            refuse(f"give either url or the property {SERVERS}")
        if "oauth" in keys and isinstance(beside.get("oauth"), dict):
            beside["oauth"] = keys["oauth"] | beside["oauth"]
        return keys | beside

    @field_validator("sasl", mode="before")
    @classmethod
    def _in_capitals(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) and not is_template(value) else value

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if not self.kind or "{{" in self.url or is_template(self.sasl or ""):
            return self  # it is checked once it is known
        mechanism, (username, password) = self.mechanism, self.login
        if self.keytab and mechanism != "GSSAPI":
            refuse(f"a keytab is for GSSAPI, not for {mechanism}", "keytab")
        if self.oauth and mechanism != "OAUTHBEARER":
            refuse(f"oauth is for OAUTHBEARER, not for {mechanism}", "oauth")
        if mechanism == "OAUTHBEARER":
            self._check_oauth()
        elif mechanism == "GSSAPI":
            if password and (self.keytab or not username):
                refuse("Kerberos takes a keytab, or a principal as username with its password")
        elif mechanism and not (username and password):
            refuse(f"{mechanism} needs a user name and a password")
        return self

    def _check_oauth(self) -> None:
        if not self.oauth:
            refuse("OAUTHBEARER needs oauth, or sasl.oauthbearer.token.endpoint.url")
        url = self.oauth.token_url if isinstance(self.oauth, OAuth) else None
        if not url or url == UNKNOWN or is_template(url):
            return
        scheme, host = (parts := urlsplit(url)).scheme, parts.hostname
        if scheme not in ("http", "https") or not host or parts.username:
            refuse("expected a token endpoint such as https://host/token", "oauth", "tokenUrl")
        if scheme == "http" and not is_loopback(host) and self.tls != "off":
            refuse("the client's secret would travel in clear; use https", "oauth", "tokenUrl")

    @property
    def mechanism(self) -> Mechanism | None:
        """None if there is no login."""
        if self.sasl:
            return self.sasl
        if self.oauth or self.keytab:
            return "OAUTHBEARER" if self.oauth else "GSSAPI"
        return "PLAIN" if any(self.login) else None

    @property
    def _is_confidential(self) -> bool:
        return self.mechanism is not None


KafkaConnection = Annotated[KafkaCluster, named_or_given(KafkaCluster, "kafka", EXAMPLES["kafka"])]
