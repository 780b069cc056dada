"""Where an outside system is, and how to log in to it."""

import ipaddress
import ssl
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pydantic import Field, model_validator

from .errors import Halt
from .expressions import Rendered
from .model import UNSET_SECRET, Model, ProjectPath
from .naming import named_or_given
from .remotes import login_of
from .secrets import conceal

SCHEMES = {
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("postgres", "postgresql"), "postgres"),
    "kafka": "kafka",
    **dict.fromkeys(("mqtt", "mqtts", "tcp", "ssl"), "mqtt"),  # the last two are Kestra's
}
TLS_SCHEMES = ("mqtts", "ssl")
PORTS = {"mysql": 3306, "postgres": 5432, "kafka": 9092, "mqtt": 1883}
MQTT_TLS_PORT = 8883
EXAMPLES = {
    "mysql": "mysql://user:password@host:3306/database",
    "postgres": "postgres://user:password@host:5432/database",
    "kafka": "kafka://host:9092",
    "mqtt": "mqtts://user:password@host:8883",
}
# MySQL's own spellings, as people paste them from their provider.
URL_KEYS = {"ssl-mode": "tls", "ssl-ca": "caFile", "ssl-cert": "certFile", "ssl-key": "keyFile"}
SSL_MODES = {
    "DISABLED": "off",
    "REQUIRED": "unverified",
    "VERIFY_CA": "verifyCa",
    "VERIFY_IDENTITY": "verify",
}


class Connection(Model):
    """A URL, or these keys. All but `url` can also follow the URL, as in `?tls=off`."""

    needs_database: ClassVar[bool] = True

    url: str = Field(repr=False)
    """`mysql://user:password@host:port/database`, `kafka://host:port,host:port`, or
    `mqtt://user:password@host:port` (`mqtts://` for TLS)."""
    username: str | None = None
    """For MySQL and MQTT, where it is not in the URL."""
    password: str | None = Field(None, repr=False)
    """For MySQL and MQTT, where it is not in the URL."""
    tls: Literal["verify", "verifyCa", "unverified", "off"] | None = None
    """`verify` checks the certificate and the host name, `verifyCa` the certificate alone.
    The default is `verify` for `mqtts://`, for MySQL on another machine and when `caFile` is
    given, else `off`."""
    ca_file: ProjectPath | None = None
    """Trust this certificate authority, not the system's."""
    cert_file: ProjectPath | None = None
    """A client certificate, in PEM."""
    key_file: ProjectPath | None = None
    """The client certificate's key, in PEM."""

    @model_validator(mode="before")
    @classmethod
    def _expand_url(cls, data: Any) -> Any:
        data = {"url": data} if isinstance(data, str) else data
        if not isinstance(data, dict) or not isinstance(url := data.get("url"), str):
            return data
        options = {URL_KEYS.get(key, key): value for key, value in parse_qsl(url.partition("?")[2])}
        if "tls" in options:
            options["tls"] = SSL_MODES.get(options["tls"].upper(), options["tls"])
        if "@" in url.partition("?")[2]:
            options = {}  # a password with a bare ? in it: its pieces must not reach a message
        return {key: Rendered(value) for key, value in options.items()} | data

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if self.url == UNSET_SECRET or "{{" in self.url:  # a task's is checked once it is rendered
            return self
        if not self.kind:
            raise ValueError(f"expected a URL such as {' or '.join(EXAMPLES.values())}")
        if not self._is_well_formed():
            raise ValueError(
                f"expected {EXAMPLES[self.kind]}; in a password, "
                "write @ / ? # [ ] % as %40 %2F %3F %23 %5B %5D %25"
            )
        if self.kind == "mysql" and len(self.addresses) > 1:
            raise ValueError("a MySQL URL names one host")
        if self.kind == "mqtt" and (len(self.addresses) > 1 or self.database):
            raise ValueError("an MQTT URL names one host, and no topic")
        if self._scheme in TLS_SCHEMES and self.tls == "off":
            raise ValueError(f"{self._scheme}:// means TLS; without it, write mqtt://")
        if self.kind == "mysql" and self.needs_database and not self.database:
            raise ValueError(f"the URL names no database; expected {EXAMPLES['mysql']}")
        if self.kind == "kafka" and any(self.login):
            raise ValueError("Kafka logins (SASL) are not supported")
        conceal(self.login[1])
        return self

    def _is_well_formed(self) -> bool:
        try:
            has_hosts = all(host for host, _ in self.addresses)
        except ValueError:  # its message may quote a piece of the password
            return False
        return has_hosts and self.url.count("@") == self._parts.netloc.count("@") <= 1

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def _scheme(self) -> str:
        return self.url.partition("://")[0].strip().lower()

    @property
    def kind(self) -> str:
        return SCHEMES.get(self._scheme, "")

    @property
    def addresses(self) -> list[tuple[str, int]]:
        default_port = MQTT_TLS_PORT if self._scheme in TLS_SCHEMES else PORTS.get(self.kind, 0)
        hosts = [urlsplit(f"//{each}") for each in self._parts.netloc.rpartition("@")[2].split(",")]
        return [(host.hostname or "", host.port or default_port) for host in hosts]

    @property
    def login(self) -> tuple[str, str]:
        return login_of(self._parts, self.username, self.password)

    @property
    def database(self) -> str:
        return unquote(self._parts.path.strip("/"))

    def __str__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.addresses)

    def ssl_context(self) -> ssl.SSLContext | None:
        remote_mysql = self.kind == "mysql" and not _is_loopback(self.addresses[0][0])
        implied = remote_mysql or self._scheme in TLS_SCHEMES or self.ca_file or self.cert_file
        mode = self.tls or ("verify" if implied else "off")
        if mode == "off":
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # no prompt
        except OSError as error:
            raise Halt(f"cannot load the TLS files for {self}: {error}") from None
        context.check_hostname = mode == "verify"
        context.verify_mode = ssl.CERT_NONE if mode == "unverified" else ssl.CERT_REQUIRED
        return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


MySqlConnection = Annotated[Connection, named_or_given(Connection, "mysql", EXAMPLES["mysql"])]
MqttConnection = Annotated[Connection, named_or_given(Connection, "mqtt", EXAMPLES["mqtt"])]
