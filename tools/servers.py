"""Install, start and stop the servers that tests, the demo and benchmarks use.

Everything lives in `.servers/` and listens on loopback. Only the standard library is used, so
this runs before anything is installed.
"""

import argparse
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from brokers import Kafka, Mosquitto
from databases import MariaDb, MySql, Postgres
from file_servers import OpenSsh, SeaweedFs
from programs import SetupError, run
from server import HOME, PROGRAMS, Server, free_port

__all__ = ["PROGRAMS", "MariaDb", "Server", "free_port", "run", "servers"]


def servers() -> dict[str, Server]:
    """Every server, by the variable that holds its URL in `.servers/env`."""
    return {
        "MYSQL_URL": MySql("mysql"),
        "MARIADB_URL": MariaDb("mariadb"),
        "POSTGRES_URL": Postgres("postgres"),
        "KAFKA_URL": Kafka("kafka"),
        "MQTT_URL": Mosquitto("mosquitto"),
        "SFTP_URL": OpenSsh("openssh"),
        "S3_URL": SeaweedFs("seaweedfs"),
    }


def start_all() -> None:
    named = servers()
    for server in named.values():
        if server.pid is None:
            print(f"Starting {server.name}; the first time, this downloads it.", flush=True)
            server.install()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Server.start, named.values()))
    (HOME / "env").write_text("".join(f"{name}={each.url}\n" for name, each in named.items()))
    print("Servers are up. Their URLs are in .servers/env.")


def stop_all() -> None:
    """Also end and remove the scratch servers that interrupted tests left behind."""
    shared = {server.name: server for server in servers().values()}
    found = [Server(saved.parent.name) for saved in HOME.glob("*/settings.json")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda server: server.stop(), shared.values()))
    for server in found:
        if server.name not in shared:
            server.stop(signal.SIGKILL)
            shutil.rmtree(server.folder)
    (HOME / "env").unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    try:
        start_all() if parser.parse_args().action == "start" else stop_all()
    except SetupError as error:
        sys.exit(f"servers: {error}")
