"""Install, start and stop the servers that tests, the demo and benchmarks use.

Everything lives in `.servers/` and listens on loopback. Only the standard library is used, so
this runs before anything is installed.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import time
import uuid
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from programs import SetupError, run, unpack_debian

HOME = (Path(__file__).resolve().parent.parent / ".servers").resolve()
PROGRAMS = HOME / "programs"
USER_HAS_HOME = os.access(Path.home(), os.W_OK)
MYSQL_PACKAGE = "mysql-server=9.6"
KAFKA_VERSION = "4.1.1"
OLDEST_JAVA = 17
START_SECONDS = 120
STOP_SECONDS = 60

KAFKA_POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def free_port() -> int:
    """A free port below the range that the kernel hands to outgoing connections."""
    while True:
        port = 20000 + secrets.randbelow(10000)
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return port


class Server:
    """One server process with its own folder. Its ports stay the same across restarts."""

    def __init__(self, name: str, scratch: bool = False) -> None:
        self.name = name
        self.scratch = scratch
        """A small one, for a test that stops or reconfigures it."""
        self.folder = HOME / name

    @cached_property
    def _settings(self) -> dict[str, Any]:
        saved = self.folder / "settings.json"
        if not saved.exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            fresh = {"port": free_port(), "second": free_port(), "password": secrets.token_hex(12)}
            saved.write_text(json.dumps(fresh))
        return json.loads(saved.read_text())

    @property
    def port(self) -> int:
        return self._settings["port"]

    @property
    def second_port(self) -> int:
        return self._settings["second"]

    @property
    def password(self) -> str:
        return self._settings["password"]

    def install(self) -> None:
        raise NotImplementedError

    def prepare(self) -> list[str | Path]:
        """Create the data folder if it is missing, and return the command that serves it."""
        raise NotImplementedError

    def ready(self) -> bool:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    @property
    def url(self) -> str:
        raise NotImplementedError

    @property
    def pid(self) -> int | None:
        """The running process, provided that it is still the one that we started."""
        try:
            pid = int((self.folder / "pid").read_text())
            ours = f"{self.folder}/".encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
        except (OSError, ValueError):
            return None
        return pid if ours else None

    def start(self) -> None:
        if self.pid is None:
            self.install()
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.folder / "pid").exists():  # an interrupted set-up leaves half of one
                shutil.rmtree(self.folder / "data", ignore_errors=True)
            command = self.prepare()
            with (self.folder / "log").open("wb") as log:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self.environment(),
                    start_new_session=True,
                )
            (self.folder / "pid").write_text(str(process.pid))
        deadline = time.monotonic() + START_SECONDS
        while not self.ready():
            time.sleep(0.1)
            if self.pid is None or time.monotonic() > deadline:
                tail = (self.folder / "log").read_text(errors="replace")[-3000:]
                raise SetupError(f"{self.name} did not start:\n{tail}")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        if pid := self.pid:
            os.kill(pid, how)
            while self.pid:
                if time.monotonic() > deadline:
                    self.stop(signal.SIGKILL)
                time.sleep(0.05)


class MySql(Server):
    prefix = PROGRAMS / "mysql"

    @property
    def url(self) -> str:
        return f"mysql://admin:{self.password}@127.0.0.1:{self.port}/headrace"

    def install(self) -> None:
        if (self.prefix / "bin/mysqld").exists():
            return
        PROGRAMS.mkdir(parents=True, exist_ok=True)
        home = Path.home() if USER_HAS_HOME else PROGRAMS
        try:
            run(["env", f"HOME={home}", "micromamba", "create", "-y", "-r", PROGRAMS / "conda",
                 "-p", self.prefix, "--override-channels", "-c", "conda-forge",
                 MYSQL_PACKAGE])  # fmt: skip
        except BaseException:
            shutil.rmtree(self.prefix, ignore_errors=True)
            raise

    def program(self) -> list[str | Path]:
        return [self.prefix / "bin/mysqld", "--no-defaults", "--mysqlx=OFF"]

    def tuning(self) -> list[str]:
        return [f"--innodb-redo-log-capacity={'64M' if self.scratch else '1G'}"]

    def initialize(self, options: list[str]) -> None:
        run([self.prefix / "bin/mysqld", "--no-defaults", "--initialize-insecure", *options])

    def prepare(self) -> list[str | Path]:
        data = self.folder / "data"
        options = [f"--datadir={data}", *(["--user=root"] if os.geteuid() == 0 else [])]
        if not data.exists():
            self.initialize(options)
        if not (self.folder / "server.pem").exists():
            self.make_certificates()
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS admin@'127.0.0.1' IDENTIFIED BY '{self.password}';\n"
            "GRANT ALL ON *.* TO admin@'127.0.0.1' WITH GRANT OPTION;\n"
            "DROP USER IF EXISTS root@localhost, root@'127.0.0.1', root@'::1';\n"
            "CREATE DATABASE IF NOT EXISTS headrace;\n"
        )
        return [
            *self.program(),
            *options,
            *self.tuning(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            "--socket=socket",  # relative to the data folder: socket paths are limited to 107 bytes
            "--skip-name-resolve",
            f"--init-file={self.folder}/init.sql",
            f"--ssl-ca={self.folder}/ca.pem",
            f"--ssl-cert={self.folder}/server.pem",
            f"--ssl-key={self.folder}/server.key",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--binlog-expire-logs-seconds=600",
            "--server-id=1",
            "--sync-binlog=1",
            "--innodb-flush-log-at-trx-commit=1",
            f"--innodb-buffer-pool-size={'128M' if self.scratch else '2G'}",
            "--local-infile=1",
            "--max-connections=500",
        ]

    def make_certificates(self) -> None:
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650"]
        run([*request, "-subj", "/CN=Headrace test CA", "-keyout", "ca.key", "-out", "ca.pem",
             "-addext", "keyUsage=keyCertSign"], self.folder)  # fmt: skip
        run([*request, "-subj", "/CN=Headrace test server", "-CA", "ca.pem", "-CAkey", "ca.key",
             "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
             "-keyout", "server.key", "-out", "server.pem"], self.folder)  # fmt: skip

    def ready(self) -> bool:
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=2) as connection:
                return bool(connection.recv(1))  # the greeting comes after the init file has run
        except OSError:
            return False


class MariaDb(MySql):
    prefix = PROGRAMS / "mariadb"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, ["mariadb-server-core", "mariadb-client-core"])

    def environment(self) -> dict[str, str]:
        libraries = [*self.prefix.glob("usr/lib/*-linux-gnu"), *self.prefix.glob("lib/*-linux-gnu")]
        return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}

    def program(self) -> list[str | Path]:
        return [self.prefix / "usr/sbin/mariadbd", "--no-defaults", f"--basedir={self.prefix}/usr"]

    def tuning(self) -> list[str]:
        return ["--innodb-log-file-size=256M", "--character-set-server=utf8mb4"]

    def initialize(self, options: list[str]) -> None:
        run(["env", f"LD_LIBRARY_PATH={self.environment()['LD_LIBRARY_PATH']}",
             self.prefix / "usr/bin/mariadb-install-db", "--no-defaults", "--skip-test-db",
             "--skip-name-resolve", f"--basedir={self.prefix}/usr", *options])  # fmt: skip


def java_trust_store() -> bytes:
    """The authorities that this machine trusts, in the JKS format."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    certificates = ssl.create_default_context().get_ca_certs(binary_form=True)
    store = struct.pack(">III", 0xFEEDFEED, 2, len(certificates))
    for number, der in enumerate(certificates):
        store += struct.pack(">I", 2) + text(str(number)) + bytes(8) + text("X.509")
        store += struct.pack(">I", len(der)) + der
    return store + bytes(20)  # a digest, which Java checks only when it is given a password


class Kafka(Server):
    jars = PROGRAMS / "kafka"
    debian_java = PROGRAMS / "java"

    @property
    def url(self) -> str:
        return f"kafka://127.0.0.1:{self.port}"

    @cached_property
    def java_home(self) -> Path:
        """This machine's Java if it is new enough, else Debian's."""
        if java := shutil.which("java"):
            said = subprocess.run([java, "-XshowSettings:properties", "-version"],
                                  capture_output=True, text=True, check=False).stderr  # fmt: skip
            found = dict(re.findall(r"java\.(home|specification\.version) = (.*)", said))
            if float(found.get("specification.version", 0)) >= OLDEST_JAVA:
                return Path(found["home"])
        return next(self.unpacked().glob("usr/lib/jvm/java-*/bin/java")).parent.parent

    def unpacked(self) -> Path:
        if not self.debian_java.exists():
            unpack_debian(self.debian_java, ["default-jre-headless", "maven"], whole=True)
        return self.debian_java

    def install(self) -> None:
        if self.jars.exists():
            return
        staging = self.jars.with_suffix(".partial")
        staging.mkdir(parents=True, exist_ok=True)
        (staging / "pom.xml").write_text(KAFKA_POM)
        command = ["env", f"JAVA_HOME={self.java_home}"]
        command += [shutil.which("mvn") or f"{self.unpacked()}/usr/share/maven/bin/mvn", "-B", "-q"]
        if self.java_home.is_relative_to(self.debian_java):
            # Debian makes Java's list of authorities only when the package is installed.
            (staging / "trust.jks").write_bytes(java_trust_store())
            command.append("-Djavax.net.ssl.trustStore=trust.jks")
        if not USER_HAS_HOME:
            command.append(f"-Dmaven.repo.local={PROGRAMS}/maven")
        run([*command, "dependency:copy-dependencies", "-DoutputDirectory=."], staging)
        staging.rename(self.jars)

    def prepare(self) -> list[str | Path]:
        properties = self.folder / "server.properties"
        properties.write_text(
            "process.roles=broker,controller\n"
            "node.id=1\n"
            f"controller.quorum.voters=1@127.0.0.1:{self.second_port}\n"
            "controller.listener.names=CONTROLLER\n"
            f"listeners=PLAINTEXT://127.0.0.1:{self.port},"
            f"CONTROLLER://127.0.0.1:{self.second_port}\n"
            f"log.dirs={self.folder}/data\n"
            "offsets.topic.replication.factor=1\n"
            "offsets.topic.num.partitions=1\n"
            "transaction.state.log.replication.factor=1\n"
            "transaction.state.log.min.isr=1\n"
            "transaction.state.log.num.partitions=1\n"
            "group.initial.rebalance.delay.ms=0\n"
            "group.min.session.timeout.ms=1000\n"
            "message.max.bytes=16777216\n"
            "log.segment.delete.delay.ms=1000\n"
        )
        java: list[str | Path] = [self.java_home / "bin/java", "-Xmx1g", "-cp", f"{self.jars}/*"]
        if not (self.folder / "data").exists():
            cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            run([*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}",
                 "--config", properties])  # fmt: skip
        return [*java, "kafka.Kafka", properties]

    def ready(self) -> bool:
        return b"Kafka Server started" in (self.folder / "log").read_bytes()


def servers() -> dict[str, Server]:
    """Every server, by the variable that holds its URL in `.servers/env`."""
    mariadb = MariaDb("mariadb")
    has_mysql = shutil.which("micromamba") or MySql.prefix.exists()
    return {
        "MYSQL_URL": MySql("mysql") if has_mysql else mariadb,
        "MARIADB_URL": mariadb,
        "KAFKA_URL": Kafka("kafka"),
    }


def start_all() -> None:
    named = servers()
    distinct = list(dict.fromkeys(named.values()))
    for server in distinct:
        if server.pid is None:
            print(f"Starting {server.name}; the first time, this downloads it.", flush=True)
            server.install()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Server.start, distinct))
    (HOME / "env").write_text("".join(f"{name}={each.url}\n" for name, each in named.items()))
    print("Servers are up. Their URLs are in .servers/env.")


def stop_all() -> None:
    """Also end and remove the scratch servers that interrupted tests left behind."""
    shared = {server.name for server in servers().values()}
    found = [Server(saved.parent.name) for saved in HOME.glob("*/settings.json")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Server.stop, [server for server in found if server.name in shared]))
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
