"""Logging in over SSH. Nothing is taken from the user's SSH configuration, agent or keys."""

import re
import time
from pathlib import Path
from typing import Any

import asyncssh

from ...config.errors import Halt, Outage
from ...config.remotes import SftpConnection
from ...engine.threads import in_thread

CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"
"""First, since they cost far less than asyncssh's own first choice."""
KEY_TYPES = (
    ["ssh-ed25519"],
    ["ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"],
    ["rsa-sha2-512", "rsa-sha2-256"],
)
WINDOW_BYTES = 8 << 20
RESTS = (60, 300, 900, 3600)
"""Seconds before a refused login is tried again: servers ban whoever keeps failing."""

_refused: dict[tuple[object, ...], tuple[int, float]] = {}
"""By login: how often it was refused, and when it may next be tried."""


class _HostCheck(asyncssh.SSHClient):
    """Asked about a host key that no file lists."""

    def __init__(self, trusted: list[str]) -> None:
        self._trusted = {word for each in trusted for word in each.split()}
        self.refused: list[asyncssh.SSHKey] = []

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        if self._trusted & {key.get_fingerprint(), key.export_public_key().split()[1].decode()}:
            return True
        self.refused.append(key)
        return False


async def log_in(server: SftpConnection) -> asyncssh.SSHClientConnection:
    options = await in_thread(_options, server)
    keys = [key.get_fingerprint() for key in options["client_keys"] or ()]
    login = (server.address, server.login, *keys)
    count, next_try = _refused.get(login, (0, 0))
    if time.monotonic() >= next_try:
        try:
            connection = await _connect(server, options)
        except asyncssh.PermissionDenied:
            rest = RESTS[min(count, len(RESTS) - 1)]
            _refused[login] = count + 1, time.monotonic() + rest
        else:
            _refused.pop(login, None)
            return connection
    raise Outage(
        f"{server} refused the login. To avoid a lock-out, the same one is tried again only "
        "after some minutes"
    )


def _options(server: SftpConnection) -> dict[str, Any]:
    known = server.known_hosts or Path("~/.ssh/known_hosts").expanduser()
    try:
        text = server.key or (server.key_file and server.key_file.read_text())
        keys = [asyncssh.import_private_key(text, server.passphrase)] if text else None
        if server.known_hosts or (not server.host_key and known.exists()):
            hosts: Any = asyncssh.import_known_hosts(known.read_text())
        else:
            public = re.findall(r"\S+ AAAA\S+", " ".join(server.host_key))
            hosts = [*map(asyncssh.import_public_key, public)], [], []
    except (OSError, ValueError) as error:
        raise Halt(f"cannot load the keys for {server}: {error}") from None
    return {
        "username": server.login[0],
        "password": server.login[1] or None,
        "client_keys": keys,
        "known_hosts": hosts,
        "encryption_algs": CIPHERS,
        "compression_algs": ["none", "zlib@openssh.com"],
        "window": WINDOW_BYTES,
        "keepalive_interval": server.timeout,
        "config": None,
        "agent_path": None,
        "gss_host": None,
        "x509_trusted_certs": None,
    }


async def _connect(server: SftpConnection, options: dict[str, Any]) -> asyncssh.SSHClientConnection:
    """A server shows one of its keys at a time, and a fingerprint does not say which it is of."""
    check = _HostCheck(server.host_key)
    by_fingerprint = not any("AAAA" in each and " " in each for each in server.host_key)
    untried = list(KEY_TYPES) if server.host_key and by_fingerprint else []
    while True:
        try:
            return await asyncssh.connect(
                *server.address,
                client_factory=lambda: check,
                server_host_key_algs=[name for each in untried for name in each] or (),
                **options,
            )
        except asyncssh.HostKeyNotVerifiable:
            if not check.refused:
                raise Halt(f"{server} has a host key that is revoked or too weak") from None
            shown = {name.decode() for name in check.refused[-1].sig_algorithms}
            if not (untried := [each for each in untried if shown.isdisjoint(each)]):
                break
        except asyncssh.KeyExchangeFailed:
            if not check.refused:
                raise
            break
    raise Halt(
        f"{server} has a host key that is not known, or has changed. Ask its operator whether it "
        f"is {check.refused[0].get_fingerprint()}; if so, give that to the connection as hostKey"
    )
