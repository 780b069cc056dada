"""The keys by which Kestra's tasks and triggers name an SFTP server or a bucket."""

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from .model import Model, ProjectPath, Texts, explain, refuse
from .remotes import Address, FileConnection, FileServer, S3Connection, SftpConnection, address_of

Port = Annotated[int, Field(gt=0, lt=65536), BeforeValidator(str, json_schema_input_type=str | int)]
"""Kestra has it as text."""


class ServerKeys(Model):
    """A base for a plugin's model, which then asks `address` where a path is."""

    connection: FileConnection | None = None
    """A connection from `headrace.yaml`. The keys beside it take the place of its own."""

    _server: FileServer = PrivateAttr()

    @abstractmethod
    def _merged(self) -> tuple[type[FileServer], dict[str, Any]]: ...

    @model_validator(mode="after")
    def _connect(self, info: ValidationInfo) -> Self:
        if isinstance(self.connection, str):  # an expression, until the task runs
            return self
        loading = info.context
        if loading and loading.expressions == "now":  # the secrets are already filled in
            loading = replace(loading, expressions="rendered")
        model, keys = self._merged()
        if self.connection and self.connection.is_rendered and type(self.connection) is not model:
            refuse(f"{self.connection} is another kind of server", "connection")
        named = vars(self.connection) if type(self.connection) is model else {}
        named = {to_camel(name): named.get(name) for name in model.model_fields}
        given = {k: v for some in (named, keys) for k, v in some.items() if v not in (None, [], "")}
        try:
            self._server = model.model_validate(given, context=loading)
        except ValidationError as error:
            refuse(explain(error))
        return self

    @property
    def server(self) -> FileServer:
        return self._server

    def address(self, path: str) -> Address:
        """Raises ValueError."""
        found = address_of(path, self.server)
        assert found
        return found


class SftpKeys(ServerKeys):
    lacks = {
        **{
            f"proxy{part}": "it connects to the server directly"
            for part in ("Host", "Address", "Port", "User", "Username", "Password", "Type")
        },
        "keyExchangeAlgorithm": "remove it, since the server and Headrace agree on one",
        "enableSshRsa1": "remove it, since the server and Headrace agree on an algorithm",
    }

    host: str | None = None
    """The server."""
    port: Port = 22
    """Its port."""
    username: str | None = None
    """Who logs in."""
    password: str | None = Field(None, repr=False)
    """The user's password."""
    keyfile: str | None = Field(None, repr=False)
    """The text of a private key."""
    passphrase: str | None = Field(None, repr=False)
    """The private key's."""
    root_dir: bool = True
    """Paths are taken from the user's home, even if they start with `/`."""
    host_key: Texts = []
    """The server's public key or its fingerprint, or several. Kestra has no such key."""
    known_hosts: ProjectPath | None = None
    """A file of host keys, in place of `hostKey`. The default is `~/.ssh/known_hosts`."""

    def _merged(self) -> tuple[type[FileServer], dict[str, Any]]:
        if not (self.host or self.connection):
            refuse("'host' is required, or else a 'connection'")
        host, named = self.host or "", self.connection
        if re.fullmatch(r"[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", host):
            host = f"[{host}]"
        elif "{{" not in host and re.search(r"[/@:?#]", host):
            refuse("expected a host's name or address, and nothing else", "host")
        login = named.login if isinstance(named, SftpConnection) and named.is_rendered else ("", "")
        return SftpConnection, {
            "url": f"sftp://{host}:{self.port}" if host else named and named.url,
            "username": self.username or login[0],
            "password": self.password or login[1],
            "key": self.keyfile,
            "passphrase": self.passphrase,
            "hostKey": self.host_key,
            "knownHosts": self.known_hosts,
        }

    def address(self, path: str) -> Address:
        if not path.startswith("sftp://"):
            path = path.lstrip("/") if self.root_dir else f"/{path.lstrip('/')}"
        return super().address(path)


class S3Keys(ServerKeys):
    """Those of Kestra's S3 plugins and of its MinIO ones."""

    older_keys = {"endpoint": "endpointOverride"}
    lacks = {
        **{
            f"sts{part}": "give the role's temporary key, or use credentials: ambient"
            for part in (
                "RoleArn",
                "RoleExternalId",
                "RoleSessionName",
                "RoleSessionDuration",
                "EndpointOverride",
            )
        },
        "requestPayer": "it cannot use a bucket whose requester pays",
        "expectedBucketOwner": "limit the key's policy to the owner's account",
        "clientPem": "it has no client certificates for S3",
        "caPem": "give the connection a caFile",
        "ssl": "give the connection a caFile",
    }

    bucket: str | None = None
    """The bucket."""
    region: str | None = None
    """Its region. The default is `us-east-1`."""
    access_key_id: str | None = None
    """The key's id."""
    secret_key_id: str | None = Field(None, repr=False)
    """The key's secret."""
    session_token: str | None = Field(None, repr=False)
    """For a temporary key."""
    credentials: Literal["key", "anonymous", "ambient"] | None = None
    """As for a connection. Kestra takes the machine's own unasked; here, say `ambient`."""
    endpoint_override: str | None = None
    """The server, if it is not Amazon's: `https://host:port`."""
    force_path_style: bool | None = None
    """Name the bucket in the path, which is the default, or else in the host."""
    compatibility_mode: bool = False
    """It has no effect: every request is one that other servers than Amazon's know."""

    def _merged(self) -> tuple[type[FileServer], dict[str, Any]]:
        if not (self.bucket or self.connection):
            refuse("'bucket' is required, or else a 'connection'")
        if "/" in (self.bucket or "") and "{{" not in (self.bucket or ""):
            refuse("expected a bucket's name, and nothing else", "bucket")
        if not (self.connection or self.credentials or (self.access_key_id and self.secret_key_id)):
            refuse("give accessKeyId and secretKeyId, or else credentials: anonymous or ambient")
        return S3Connection, {
            "url": f"s3://{self.bucket}"
            if self.bucket
            else self.connection and self.connection.url,
            "region": self.region,
            "accessKeyId": self.access_key_id,
            "secretAccessKey": self.secret_key_id,
            "sessionToken": self.session_token,
            "credentials": self.credentials,
            "endpoint": self.endpoint_override,
            "pathStyle": self.force_path_style,
        }
