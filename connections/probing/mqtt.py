"""MQTT. A broker grants permission topic by topic, so there is no such step."""

import secrets

from ...config.connection import Connection
from ...config.errors import Halt, HeadraceError, Outage
from ..mqtt.client import Client
from ..mqtt.options import ClientOptions, Version
from .network import Route
from .steps import SILENCE, Failed, Trail


async def probe(server: Connection, trail: Trail) -> None:
    route = Route(server.ssl_context)
    if not (reached := await route.reach_any(server.addresses, trail)):
        return
    user = f"as {server.login[0]}" if server.login[0] else "anonymous"
    async with trail.step("login"):
        try:
            trail.passed("login", f"{user}{await _log_in(server, trail.seconds)}")
        except Halt as error:
            cure = "Check the user and the password, and that the broker takes any client id."
            raise Failed("login", str(error), cure) from None
        except Outage as error:
            await route.blame_tls(reached[0])
            raise Failed("login", str(error), SILENCE["login"]) from None


async def _log_in(server: Connection, seconds: float) -> str:
    """What a flow must do differently, if anything."""
    try:
        await _connect(server, "5", seconds)
    except HeadraceError as error:
        if "mqttVersion" not in str(error):
            raise
        await _connect(server, "3.1.1", seconds)
        return ", but only with mqttVersion: 3.1.1"
    return ""


async def _connect(server: Connection, version: Version, seconds: float) -> None:
    options = ClientOptions.model_construct(
        connection=server, mqtt_version=version, connection_timeout=seconds
    )
    # With a flow's client id, this would end that flow's session.
    async with Client(options, f"headrace{secrets.token_hex(7)}").connected():
        pass
