"""Kafka Connect with Debezium's connectors for MySQL and PostgreSQL, for tests."""

from collections.abc import Mapping
from pathlib import Path

from brokers import KAFKA_VERSION, Kafka
from server import PROGRAMS, Server

DEBEZIUM_VERSION = "3.4.0.Final"
ARTIFACTS = [
    f"io.debezium:debezium-connector-mysql:{DEBEZIUM_VERSION}",
    f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}",
    f"org.apache.kafka:connect-runtime:{KAFKA_VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",
]
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
# Debezium's own POM names other repositories.
CENTRAL_ONLY = """<settings><mirrors><mirror><id>none</id><mirrorOf>*,!central</mirrorOf>
<url>file:///nowhere</url><blocked>true</blocked></mirror></mirrors></settings>"""


class Debezium(Server):
    """A standalone worker. It runs these connectors, whose settings are given by name."""

    jars = PROGRAMS / "debezium"

    def __init__(self, name: str, kafka: Kafka, connectors: Mapping[str, Mapping[str, str]]):
        super().__init__(name, scratch=True)
        self.kafka, self.connectors = kafka, connectors

    def install(self) -> None:
        if self.jars.exists():
            return
        staging = self.jars.with_suffix(".partial")
        staging.mkdir(parents=True, exist_ok=True)
        (staging / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>"
            "<artifactId>debezium</artifactId><version>1</version><dependencies>"
            + "".join(DEPENDENCY.format(*each.split(":")) for each in ARTIFACTS)
            + "</dependencies></project>"
        )
        (staging / "settings.xml").write_text(CENTRAL_ONLY)
        fetch = "dependency:copy-dependencies", "-DoutputDirectory=."
        self.kafka.maven(staging, "-gs", "settings.xml", *fetch)
        staging.rename(self.jars)

    def prepare(self) -> list[str | Path]:
        worker = {
            "bootstrap.servers": f"127.0.0.1:{self.kafka.port}",
            "listeners": f"http://127.0.0.1:{self.port}",
            "offset.storage.file.filename": f"{self.folder}/offsets",
            "plugin.discovery": "service_load",
            "key.converter": JSON_CONVERTER,
            "value.converter": JSON_CONVERTER,
            "value.converter.replace.null.with.default": "false",
        }
        files = [self._write("worker", worker)]
        files += [self._write(n, {"name": n, **each}) for n, each in self.connectors.items()]
        java = self.kafka.java_home / "bin/java"
        quick_start = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        return [java, *quick_start, "-cp", f"{self.jars}/*", main, *files]

    def _write(self, name: str, settings: Mapping[str, str]) -> Path:
        path = self.folder / f"{name}.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path

    def ready(self) -> bool:
        """Once every connector has ended its snapshot."""
        log = (self.folder / "log").read_bytes()
        return log.count(b"Starting streaming") >= len(self.connectors)
