"""One test server: its folder in `.servers/`, its ports and its process."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from programs import SetupError, run

HOME = (Path(__file__).resolve().parent.parent / ".servers").resolve()
PROGRAMS = HOME / "programs"
USER_HAS_HOME = os.access(Path.home(), os.W_OK)
START_SECONDS = 120
STOP_SECONDS = 60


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

    def make_certificates(self) -> None:
        """`ca.pem`, and `server.pem` with `server.key` for 127.0.0.1."""
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650"]
        run([*request, "-subj", "/CN=Headrace test CA", "-keyout", "ca.key", "-out", "ca.pem",
             "-addext", "keyUsage=keyCertSign"], self.folder)  # fmt: skip
        run([*request, "-subj", "/CN=Headrace test server", "-CA", "ca.pem", "-CAkey", "ca.key",
             "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
             "-keyout", "server.key", "-out", "server.pem"], self.folder)  # fmt: skip


def install_from_conda(prefix: Path, package: str) -> None:
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    home = Path.home() if USER_HAS_HOME else PROGRAMS
    try:
        run(["env", f"HOME={home}", "micromamba", "create", "-y", "-r", PROGRAMS / "conda",
             "-p", prefix, "--override-channels", "-c", "conda-forge", package])  # fmt: skip
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def with_libraries(prefix: Path) -> dict[str, str]:
    """The environment for programs that were unpacked from Debian's packages."""
    libraries = [*prefix.glob("usr/lib/*-linux-gnu"), *prefix.glob("lib/*-linux-gnu")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}


def greets(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=2) as connection:
            return bool(connection.recv(1))
    except OSError:
        return False
