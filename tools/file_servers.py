"""OpenSSH and SeaweedFS, for tests."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from programs import run, unpack_debian
from server import PROGRAMS, Server, free_port, greets, install_from_conda, with_libraries

OPENSSH_PACKAGES = ["openssh-server", "openssh-sftp-server", "openssh-client", "libnss-wrapper"]
SEAWEEDFS_PACKAGE = "seaweedfs=4.18"
PARTS = ("master", "volume", "filer")


class OpenSsh(Server):
    """SFTP alone, for the user `partner`, by password or by the key `client`.

    That user is whoever started the server: nss_wrapper gives it a list of users of its own.
    """

    prefix = PROGRAMS / "openssh"
    sftp_options = ""

    @property
    def url(self) -> str:
        return f"sftp://partner:{self.password}@127.0.0.1:{self.port}"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, OPENSSH_PACKAGES)

    def environment(self) -> dict[str, str]:
        return with_libraries(self.prefix) | {
            "LD_PRELOAD": str(next(self.prefix.glob("usr/lib/*/libnss_wrapper.so"))),
            "NSS_WRAPPER_PASSWD": f"{self.folder}/passwd",
            "NSS_WRAPPER_GROUP": f"{self.folder}/group",
        }

    def prepare(self) -> list[str | Path]:
        (home := self.folder / "data").mkdir(exist_ok=True)
        for name, kind in {"host": "ed25519", "host_ecdsa": "ecdsa", "client": "ed25519"}.items():
            if not (key := self.folder / name).exists():
                run([self.prefix / "usr/bin/ssh-keygen", "-t", kind, "-N", "", "-f", key])
        hashed = run(["openssl", "passwd", "-6", self.password]).strip()
        (self.folder / "passwd").write_text(
            f"partner:{hashed}:{os.getuid()}:{os.getgid()}::{home}:/bin/sh\n"
            "sshd:*:65534:65534::/nonexistent:/usr/sbin/nologin\n"
        )
        (self.folder / "group").write_text(f"partner:x:{os.getgid()}:\n")
        if os.geteuid() == 0:  # as root, it insists on this folder
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        # Not internal-sftp: sshd closes the list of users behind nss_wrapper's back, which then
        # rewinds whatever has that descriptor next. It is the first folder read, listed twice.
        sftp = f"{self.prefix}/usr/lib/openssh/sftp-server {self.sftp_options}"
        (self.folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\n"
            f"HostKey {self.folder}/host\n"
            f"HostKey {self.folder}/host_ecdsa\n"
            f"AuthorizedKeysFile {self.folder}/client.pub\n"
            "AllowUsers partner\n"
            "PermitRootLogin yes\n"
            "StrictModes no\n"
            "PidFile none\n"
            "MaxStartups 100\n"
            "DisableForwarding yes\n"
            f"Subsystem sftp {sftp}\n"
            f"ForceCommand {sftp}\n"
        )
        return [self.prefix / "usr/sbin/sshd", "-D", "-e", "-f", self.folder / "sshd_config"]

    def ready(self) -> bool:
        return greets(self.port)


class SeaweedFs(Server):
    """S3, for the access key `admin`, whose secret key is the password."""

    prefix = PROGRAMS / "seaweedfs"

    @property
    def url(self) -> str:
        return f"http://admin:{self.password}@127.0.0.1:{self.port}"

    def install(self) -> None:
        if not (self.prefix / "bin/weed").exists():
            install_from_conda(self.prefix, SEAWEEDFS_PACKAGE)

    def _inner_ports(self) -> list[str]:
        """It remembers its own addresses, so they must stay the same."""
        if not (saved := self.folder / "ports").exists():
            names = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
            saved.write_text(" ".join(f"-{name}={free_port()}" for name in names))
        return saved.read_text().split()

    def prepare(self) -> list[str | Path]:
        (data := self.folder / "data").mkdir(exist_ok=True)
        admin = {
            "name": "admin",
            "credentials": [{"accessKey": "admin", "secretKey": self.password}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [admin]}))
        return [
            self.prefix / "bin/weed",
            "-logtostderr",
            "server",
            f"-dir={data}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            *self._inner_ports(),
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=4096",
            "-volume.max=1000",
            "-volume.minFreeSpace=100MiB",
            "-volume.preStopSeconds=0",
            "-s3",
            f"-s3.config={self.folder}/s3.json",
            f"-s3.port={self.port}",
            f"-s3.port.grpc={self.second_port}",
            "-s3.port.iceberg=0",
        ]

    def ready(self) -> bool:
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=2)) as connection:
                connection.request("GET", "/healthz")
                return connection.getresponse().status == 200
        except OSError:
            return False
