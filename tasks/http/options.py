"""`options:` of the HTTP tasks."""

from base64 import b64encode
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ...config.expressions import is_template
from ...config.model import Duration, Model, Printed, Size, refuse

MAX_ANSWER_BYTES = 10 << 20


def _charset(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown character set '{name}'") from None
    return name


class Auth(Model):
    """`options.auth:` is sent only to the URL's own host."""

    type: Literal["BASIC", "BEARER"] = "BASIC"
    """`BASIC` takes `username` and `password`, and `BEARER` takes `token`."""
    username: str | None = None
    """The user's name."""
    password: str = Field("", repr=False)
    """The user's password."""
    token: str | None = Field(None, repr=False)
    """The bearer token."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.token is not None, self.username is not None
        if not is_template(self.type) and given != (self.type == "BEARER", self.type == "BASIC"):
            refuse("give a username with the type BASIC, or a token with the type BEARER", "type")
        return self

    @property
    def header(self) -> str:
        if self.type == "BEARER":
            return f"Bearer {self.token}"
        return f"Basic {b64encode(f'{self.username}:{self.password}'.encode()).decode()}"


class Timeouts(Model):
    """`options.timeout:` limits the waits. The task's own `timeout` limits the whole."""

    connect_timeout: Duration = 30
    """To connect."""
    read_idle_timeout: Duration = 300
    """For the answer to begin, and between any two parts of it."""


class Tls(Model):
    """`options.ssl:`"""

    insecure_trust_all_certificates: bool = False
    """Do not check who the server is."""


class Proxy(Model):
    """`options.proxy:` is an HTTP proxy."""

    type: Literal["HTTP", "DIRECT"] = "HTTP"
    """`DIRECT` uses none."""
    address: str = ""
    """Its host."""
    port: int = Field(80, gt=0, lt=65536)
    """Its port."""
    username: str | None = None
    """A user of the proxy."""
    password: str | None = Field(None, repr=False)
    """That user's password."""


class Options(Model):
    """`options:` of an HTTP task."""

    older_keys = {
        "connectTimeout": "timeout.connectTimeout",
        "readTimeout": "timeout.readIdleTimeout",
        "readIdleTimeout": "timeout.readIdleTimeout",
        "basicAuthUser": "auth.username",
        "basicAuthPassword": "auth.password",
        "proxyType": "proxy.type",
        "proxyAddress": "proxy.address",
        "proxyPort": "proxy.port",
        "proxyUsername": "proxy.username",
        "proxyPassword": "proxy.password",
    }
    lacks = {
        "logs": "remove it, and log the task's outputs",
        "connectionPoolIdleTimeout": "remove it",
    }

    auth: Auth | None = None
    """How to log in."""
    timeout: Timeouts = Field(default_factory=Timeouts)
    """How long to wait."""
    ssl: Tls = Field(default_factory=Tls)
    """Certificates are checked, unless this says otherwise."""
    proxy: Proxy | None = None
    """A proxy to go through."""
    headers: dict[str, Printed] = Field({}, repr=False)
    """More headers."""
    follow_redirects: bool = True
    """Up to 10. Another host is sent neither the headers nor the body."""
    allow_failed: bool = False
    """A status of 400 or more is no failure."""
    allowed_response_codes: list[int] = []
    """If given, any other status is a failure, and these are not."""
    default_charset: Annotated[str, AfterValidator(_charset)] = "UTF-8"
    """Of the body, and of an answer that names none."""
    max_content_length: Size | None = None
    """A larger answer is a failure. One that is not downloaded can never be over 10 MiB."""

    def accepts(self, status: int) -> bool:
        if self.allowed_response_codes:
            return status in self.allowed_response_codes
        return status < 400 or self.allow_failed
