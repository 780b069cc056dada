"""SASL's GSSAPI mechanism, by RFC 4752. Tickets from a keytab or a password stay in memory."""

import asyncio
import math
import re
import time
from hashlib import sha256
from pathlib import Path

import gssapi
from gssapi.raw.misc import GSSError

from ...config.kafka import KafkaCluster
from .access import LoginFailure
from .sasl import Exchange

NO_SECURITY_LAYER = b"\1\0\0\0"
KERBEROS = gssapi.MechType.kerberos

Client = tuple[str, str, Path | None]
"""The principal, the password and the keytab."""
_kept: dict[Client, tuple[gssapi.Credentials, float]] = {}
"""With the time at which to get new ones."""


async def log_in(server: KafkaCluster, host: str, exchange: Exchange) -> None:
    service = gssapi.Name(f"{server.kerberos_service}@{host}", gssapi.NameType.hostbased_service)
    try:
        # Not `in_thread`, whose cancellation would wait for a KDC that does not answer.
        credentials = await asyncio.to_thread(_credentials, (*server.login, server.keytab))
        context = gssapi.SecurityContext(
            name=service, creds=credentials, mech=KERBEROS, usage="initiate"
        )
        answer = None
        while not context.complete:
            answer = await exchange(await asyncio.to_thread(context.step, answer) or b"")
        context.unwrap(answer or b"")
        await exchange(context.wrap(NO_SECURITY_LAYER, False).message)
    except GSSError as error:
        # "Major (851968): Unspecified GSS failure…, Minor (…): the cause"
        cause = re.split(r"(?:Major|Minor) \([1-9]\d*\): ", str(error))[-1]
        raise LoginFailure(f"Kerberos: {cause}") from None


def _credentials(client: Client) -> gssapi.Credentials:
    credentials, stale = _kept.get(client, (None, -math.inf))
    if credentials is None or time.monotonic() >= stale:
        credentials = _acquire(*client)
        if any(client[1:]):  # the user's own cache may change at any time
            _kept[client] = credentials, time.monotonic() + (credentials.lifetime or 0) / 2
    return credentials


def _acquire(principal: str, password: str, keytab: Path | None) -> gssapi.Credentials:
    name = gssapi.Name(principal, gssapi.NameType.kerberos_principal) if principal else None
    if name and password:
        found = gssapi.raw.acquire_cred_with_password(
            name, password.encode(), usage="initiate", mechs=[KERBEROS]
        )
        return gssapi.Credentials(found.creds)
    if not keytab:
        return gssapi.Credentials(name=name, usage="initiate", mechs=[KERBEROS])
    try:
        digest = sha256(principal.encode() + keytab.read_bytes()).hexdigest()
    except OSError as error:
        raise LoginFailure(f"cannot read {keytab}: {error.strerror}") from None
    # The library gets a new ticket for this cache once half of the last one's life is over.
    store: dict[bytes | str, bytes | str] = {
        "client_keytab": f"FILE:{keytab}",
        "ccache": f"MEMORY:headrace-{digest}",
    }
    return gssapi.Credentials(name=name, usage="initiate", mechs=[KERBEROS], store=store)
