"""MIT Kerberos for tests: a KDC, and what pip needs to build `gssapi`.

As a program, it runs a command with that at hand: `python tools/kdc.py pip install gssapi`.
"""

import os
import shutil
import sys
from pathlib import Path

from programs import SetupError, run, unpack_debian
from server import PROGRAMS, Server, with_libraries

REALM = "HEADRACE.TEST"


class Kdc(Server):
    prefix = PROGRAMS / "kerberos"

    @property
    def config(self) -> Path:
        """For clients and the KDC alike. It asks DNS nothing."""
        return self.folder / "krb5.conf"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, ["krb5-kdc", "krb5-admin-server", "krb5-user"])

    def environment(self) -> dict[str, str]:
        files = dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(self.config))
        return with_libraries(self.prefix) | files

    def prepare(self) -> list[str | Path]:
        address = f"127.0.0.1:{self.port}"
        self.config.write_text(
            f"""[libdefaults]
            default_realm = {REALM}
            dns_lookup_kdc = false
            dns_lookup_realm = false
            dns_canonicalize_hostname = false
            [kdcdefaults]
            kdc_listen = {address}
            kdc_tcp_listen = {address}
            [realms]
            {REALM} = {{
                kdc = {address}
                database_name = {self.folder}/data/principals
                key_stash_file = {self.folder}/data/stash
            }}
            [dbmodules]
            db_module_dir = {next(self.prefix.glob("usr/lib/*/krb5/plugins/kdb"))}
            [logging]
            kdc = STDERR
            """
        )
        if not (self.folder / "data").exists():
            (self.folder / "data").mkdir()
            self._run("sbin/kdb5_util", "create", "-s", "-P", self.password)
        return [self.prefix / "usr/sbin/krb5kdc", "-n", "-P", self.folder / "kdc.pid"]

    def ready(self) -> bool:
        return b"commencing operation" in (self.folder / "log").read_bytes()

    def add(self, principal: str, password: str, *options: str) -> Path:
        """Gives its keytab."""
        keytab = self.folder / f"{principal.replace('/', '_')}.keytab"
        self._run("sbin/kadmin.local", "add_principal", "-pw", password, *options, principal)
        self._run("sbin/kadmin.local", "ktadd", "-norandkey", "-k", keytab, principal)
        return keytab

    def kinit(self, principal: str) -> None:
        """Into the ticket cache that the environment names."""
        self._run("bin/kinit", "-k", "-t", self.folder / f"{principal}.keytab", principal)

    def _run(self, program: str, *words: str | Path) -> None:
        own = [f"{k}={v}" for k, v in self.environment().items() if os.environ.get(k) != v]
        run(["env", *own, self.prefix / "usr" / program, *words])


def build_environment() -> dict[str, str]:
    """`gssapi` has no wheel for Linux. If this machine lacks the headers, it gets Debian's."""
    if shutil.which("krb5-config"):
        return dict(os.environ)
    if not (prefix := PROGRAMS / "kerberos-headers").exists():
        unpack_debian(prefix, ["libkrb5-dev", "libgssapi-krb5-2"])
    (library,) = prefix.glob("usr/lib/*/libgssapi_krb5.so.2")
    return os.environ | {
        "PATH": f"{os.environ['PATH']}:{prefix}/usr/bin",
        "GSSAPI_MAIN_LIB": library.name,
        "GSSAPI_LINKER_ARGS": f"-L{library.parent} -lgssapi_krb5",
        "GSSAPI_COMPILER_ARGS": f"-I{prefix}/usr/include -DHAS_GSSAPI_EXT_H -O0 -g0",
    }


if __name__ == "__main__":
    try:
        os.execvpe(sys.argv[1], sys.argv[1:], build_environment())
    except SetupError as error:
        sys.exit(f"kdc: {error}")
