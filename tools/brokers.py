"""Kafka and Mosquitto, for tests."""

import re
import shutil
import ssl
import struct
import subprocess
import uuid
from base64 import urlsafe_b64encode
from functools import cached_property
from pathlib import Path

from programs import run, unpack_debian
from server import PROGRAMS, USER_HAS_HOME, Server, with_libraries

KAFKA_VERSION = "4.1.1"
OLDEST_JAVA = 17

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
        self.maven(staging, "dependency:copy-dependencies", "-DoutputDirectory=.")
        staging.rename(self.jars)

    def maven(self, folder: Path, *words: str) -> None:
        command = ["env", f"JAVA_HOME={self.java_home}"]
        command += [shutil.which("mvn") or f"{self.unpacked()}/usr/share/maven/bin/mvn", "-B", "-q"]
        if self.java_home.is_relative_to(self.debian_java):
            # Debian makes Java's list of authorities only when the package is installed.
            (folder / "trust.jks").write_bytes(java_trust_store())
            command.append("-Djavax.net.ssl.trustStore=trust.jks")
        if not USER_HAS_HOME:
            command.append(f"-Dmaven.repo.local={PROGRAMS}/maven")
        run([*command, *words], folder)

    def broker_settings(self) -> dict[str, object]:
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self.second_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://127.0.0.1:{self.port},"
            f"CONTROLLER://127.0.0.1:{self.second_port}",
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "message.max.bytes": 16 << 20,
            "log.segment.delete.delay.ms": 1000,
        }

    def java_options(self) -> list[str]:
        return ["-Xmx1g"]

    def format_options(self) -> list[str]:
        return []

    def prepare(self) -> list[str | Path]:
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{k}={v}\n" for k, v in self.broker_settings().items()))
        java = [self.java_home / "bin/java", *self.java_options(), "-cp", f"{self.jars}/*"]
        if not (self.folder / "data").exists():
            cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            run([*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}",
                 "--config", properties, *self.format_options()])  # fmt: skip
        return [*java, "kafka.Kafka", properties]

    def ready(self) -> bool:
        return b"Kafka Server started" in (self.folder / "log").read_bytes()


class Mosquitto(Server):
    """It takes the user `admin`, in plain text on its port and over TLS on its second."""

    prefix = PROGRAMS / "mosquitto"
    more_settings = ""
    """For a scratch one. Those of a listener apply to the second."""

    @property
    def url(self) -> str:
        return f"mqtt://admin:{self.password}@127.0.0.1:{self.port}"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, ["mosquitto"])

    def environment(self) -> dict[str, str]:
        return with_libraries(self.prefix)

    def prepare(self) -> list[str | Path]:
        (self.folder / "data").mkdir(exist_ok=True)
        if not (self.folder / "server.pem").exists():
            self.make_certificates()
        run(["env", f"LD_LIBRARY_PATH={self.environment()['LD_LIBRARY_PATH']}",
             self.prefix / "usr/bin/mosquitto_passwd", "-b", "-c", self.folder / "passwords",
             "admin", self.password])  # fmt: skip
        (self.folder / "mosquitto.conf").write_text(
            "user root\n"  # this only keeps it from giving up the rights that it was started with
            f"password_file {self.folder}/passwords\n"
            "persistence true\n"
            f"persistence_location {self.folder}/data/\n"
            "max_queued_messages 0\n"
            "set_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n"
            f"listener {self.second_port} 127.0.0.1\n"
            f"certfile {self.folder}/server.pem\n"
            f"keyfile {self.folder}/server.key\n"
            f"{self.more_settings}\n"
        )
        return [self.prefix / "usr/sbin/mosquitto", "-c", self.folder / "mosquitto.conf"]

    def ready(self) -> bool:
        return b" running" in (self.folder / "log").read_bytes()
