"""SFTP."""

from contextlib import aclosing

import asyncssh

from ...config.errors import Halt, Outage
from ...config.remotes import SftpConnection
from ..remote.ssh import log_in
from .network import Route
from .steps import Failed, Trail


async def probe(server: SftpConnection, trail: Trail) -> None:
    if not await Route().reach_any([server.address], trail):
        return
    async with trail.step("login"):
        try:
            connection = await log_in(server)
        except Halt as error:
            raise Failed(
                "host key" if "has a host key" in str(error) else "login", str(error)
            ) from None
        except Outage:
            trail.passed("host key", "known")
            cure = "Check the user, and the password or the key. Too many tries may lock it out."
            raise Failed("login", f"the server refused {server.login[0]}", cure) from None
    try:
        key = connection.get_server_host_key()
        trail.passed("host key", key.get_fingerprint() if key else "known")
        trail.passed("login", f"as {server.login[0]}")
        async with trail.step("permission"):
            trail.passed("permission", await _list(connection, server.folder))
    finally:
        connection.abort()


async def _list(connection: asyncssh.SSHClientConnection, folder: str) -> str:
    shown = folder or "the home folder"
    try:
        client = await connection.start_sftp_client(path_errors="surrogateescape")
    except asyncssh.Error as error:
        cure = "Have the server's operator allow SFTP for this user."
        raise Failed("permission", f"SFTP did not start: {error.reason}", cure) from None
    try:
        async with aclosing(client.scandir(folder or ".")) as entries:  # type: ignore[type-var]
            await anext(entries, None)
    except asyncssh.SFTPError as error:
        cure = "Check the folder in the URL. It starts at the root, or with /~/ at the home."
        raise Failed("permission", f"cannot list {shown}: {error.reason}", cure) from None
    return f"may list {shown}"
