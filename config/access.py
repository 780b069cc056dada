"""Who may use the API and the console, and how the service proves who it is."""

import ssl

from pydantic import Field, field_validator

from .errors import Halt
from .model import Model, ProjectPath
from .secrets import conceal


class User(Model):
    """An entry under `users:`. The record of activity shows its name."""

    token: str = Field(min_length=1, repr=False)
    """What this person or program logs in with."""
    read_only: bool = False
    """It can see flows, runs and dead letters, but change and run nothing."""

    @field_validator("token")
    @classmethod
    def _conceal(cls, token: str) -> str:
        return conceal(token)


class ServerTls(Model):
    """`tls:` makes the service answer HTTPS only."""

    cert_file: ProjectPath
    """The certificate and its chain, in PEM."""
    key_file: ProjectPath | None = None
    """Its key, where that is not in `certFile`."""
    key_password: str = Field("", repr=False)
    """For a key that is encrypted."""

    def ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.cert_file, self.key_file, conceal(self.key_password))
        except OSError as error:
            raise Halt(f"tls: cannot load {self.cert_file} with its key: {error}") from None
        return context
