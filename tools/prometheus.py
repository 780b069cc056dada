"""Prometheus and promtool, for the tests of the dashboard and the alert rules."""

from pathlib import Path

from programs import unpack_debian
from server import PROGRAMS, Server


class Prometheus(Server):
    prefix = PROGRAMS / "prometheus"
    promtool = prefix / "usr/bin/promtool"
    configuration: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, ["prometheus"])

    def prepare(self) -> list[str | Path]:
        return [
            self.prefix / "usr/bin/prometheus",
            f"--config.file={self.configuration}",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def ready(self) -> bool:
        return b"ready to receive web requests" in (self.folder / "log").read_bytes()
