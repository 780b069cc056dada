"""Topics and sessions on a test Mosquitto."""

import asyncio
import shutil
import signal
from contextlib import contextmanager

import aiomqtt

from brokers import Mosquitto
from harness import encoded, unique


class Topics:
    """A first level and a client id that no other test has."""

    def __init__(self, server):
        self.server, self.url, self.root = server, server.url, unique("t")

    def __truediv__(self, rest):
        return f"{self.root}/{rest}"

    def publish(self, payloads, topic="a", qos=1, retain=False):
        async def main():
            login = {"username": "admin", "password": self.server.password}
            async with aiomqtt.Client("127.0.0.1", self.server.port, **login, timeout=60) as client:
                for each in payloads:
                    await client.publish(self / topic, encoded(each), qos, retain)
                await client.unsubscribe("nothing")  # the broker has then read them all

        asyncio.run(main())

    def keys(self, kind="mqtt", topic="#", **keys):
        topics = [self / each for each in topic.split()]
        return {"type": kind, "connection": self.url, "topic": topics, "clientId": self.root} | keys

    def via(self, port, scheme="mqtt"):
        return f"{scheme}://admin:{self.server.password}@127.0.0.1:{port}"


def numbered(*span):
    return [{"n": n} for n in range(*span)]


@contextmanager
def own_broker(settings=lambda folder: ""):
    server = Mosquitto(unique("scratch"), scratch=True)
    try:
        server.folder.mkdir(mode=0o700)
        server.more_settings = settings(server.folder)
        server.start()
        yield Topics(server)
    finally:
        server.stop(signal.SIGKILL)
        shutil.rmtree(server.folder)


def restart(server, forgetting=False):
    server.stop()
    if forgetting:
        shutil.rmtree(server.folder / "data")
    server.start()
