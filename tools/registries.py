"""Apicurio Registry, for tests. It speaks the API of Confluent's schema registry."""

import shutil
from pathlib import Path

from brokers import Kafka
from programs import run
from server import PROGRAMS, Server

VERSION = "2.3.1.Final"


class Apicurio(Server):
    """It keeps its schemas in memory."""

    prefix = PROGRAMS / "apicurio"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/apis/ccompat/v6"

    def install(self) -> None:
        if self.prefix.exists():
            return
        staging = self.prefix.with_suffix(".partial")
        staging.mkdir(parents=True, exist_ok=True)
        artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        Kafka("kafka").maven(staging, "dependency:copy", artifact, "-DoutputDirectory=.")
        (archive,) = staging.glob("*.tar.gz")
        run(["tar", "xzf", archive], staging)
        archive.unlink()
        shutil.move(staging, self.prefix)

    def prepare(self) -> list[str | Path]:
        return [
            Kafka("kafka").java_home / "bin/java",
            "-Xmx256m",
            "-XX:TieredStopAtLevel=1",  # it starts sooner
            "-XX:+UseSerialGC",
            f"-Djava.io.tmpdir={self.folder}/",
            "-Dquarkus.http.host=127.0.0.1",
            f"-Dquarkus.http.port={self.port}",
            "-Dregistry.enable.sentry=false",
            "-jar",
            self.prefix / f"apicurio-registry-app-{VERSION}-runner.jar",
        ]

    def ready(self) -> bool:
        return b"Listening on" in (self.folder / "log").read_bytes()
