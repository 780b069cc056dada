"""QoS 1 messages that wait in a persistent session, into MySQL."""

import secrets
import struct
from itertools import islice

import paho.mqtt.client as paho

import servers
from brokers import Mosquitto

from . import GIVE_UP_SECONDS, environments
from .arena import PEERS, Arena
from .datasets import Dataset
from .streams import SERVE

AT_ONCE = 1000


def _connected(broker: Mosquitto, id: str, **options: object) -> paho.Client:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, id, **options)
    client.username_pw_set("admin", broker.password)
    client.connect("127.0.0.1", broker.port)
    while not client.is_connected():
        assert client.loop() == paho.MQTT_ERR_SUCCESS
    return client


def _subscribe(broker: Mosquitto, name: str) -> None:
    client = _connected(broker, name, clean_session=False)
    granted = []
    client.on_subscribe = lambda *_: granted.append(True)
    client.subscribe(name, 1)
    while not granted:
        assert client.loop() == paho.MQTT_ERR_SUCCESS
    client.disconnect()


def _publish(broker: Mosquitto, topic: str, data: Dataset) -> None:
    """paho makes the connection. It would take longer over the messages than the contest does."""
    client = _connected(broker, "")
    name = struct.pack("!H", len(topic)) + topic.encode()
    with client.socket() as connection, data.json.open("rb") as lines:
        connection.settimeout(GIVE_UP_SECONDS)
        answers = connection.makefile("rb")
        while lot := list(islice(lines, AT_ONCE)):
            bodies = [name + struct.pack("!H", n) + line.rstrip() for n, line in enumerate(lot, 1)]
            connection.sendall(
                b"".join(bytes([0x32, len(b) & 0x7F | 0x80, len(b) >> 7]) + b for b in bodies)
            )
            answers.read(4 * len(lot))
        answers.close()


def to_mysql(arena: Arena, data: Dataset, who: str = "headrace", **keys: object) -> float:
    broker, name = servers.servers()["MQTT_URL"], secrets.token_hex(8)
    command = SERVE
    if who == "paho":
        command = [environments.python(who), PEERS / "paho_loop.py", broker.port, broker.password]
    arena.learn(data)
    arena.reset(data)
    trigger = {"type": "mqtt", "connection": broker.url, "topic": name, "clientId": name}
    arena.flow(trigger | keys, arena.sink())
    _subscribe(broker, name)
    try:
        _publish(broker, name, data)
        baseline, last = arena.rows_changed(), f"SELECT 1 FROM t WHERE order_id = {data.count - 1}"
        with arena.running(command, {"GROUP": name}) as process:
            rate = process.rate(
                lambda: arena.rows_changed() - baseline, data.count, lambda: arena.sql(last)
            )
    finally:  # a clean connection under the same id ends the session
        _connected(broker, name).disconnect()
    arena.check_table(data)
    return rate
