"""MySQL and MariaDB, for tests."""

import os
from pathlib import Path

from programs import run, unpack_debian
from server import PROGRAMS, Server, greets, install_from_conda, with_libraries

MYSQL_PACKAGE = "mysql-server=9.6"


class MySql(Server):
    prefix = PROGRAMS / "mysql"

    @property
    def url(self) -> str:
        return f"mysql://admin:{self.password}@127.0.0.1:{self.port}/headrace"

    def install(self) -> None:
        if not (self.prefix / "bin/mysqld").exists():
            install_from_conda(self.prefix, MYSQL_PACKAGE)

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

    def ready(self) -> bool:
        return greets(self.port)  # which it does once the init file has run


class MariaDb(MySql):
    prefix = PROGRAMS / "mariadb"

    def install(self) -> None:
        if not self.prefix.exists():
            unpack_debian(self.prefix, ["mariadb-server-core", "mariadb-client-core"])

    def environment(self) -> dict[str, str]:
        return with_libraries(self.prefix)

    def program(self) -> list[str | Path]:
        return [self.prefix / "usr/sbin/mariadbd", "--no-defaults", f"--basedir={self.prefix}/usr"]

    def tuning(self) -> list[str]:
        return ["--innodb-log-file-size=256M", "--character-set-server=utf8mb4"]

    def initialize(self, options: list[str]) -> None:
        run(["env", f"LD_LIBRARY_PATH={self.environment()['LD_LIBRARY_PATH']}",
             self.prefix / "usr/bin/mariadb-install-db", "--no-defaults", "--skip-test-db",
             "--skip-name-resolve", f"--basedir={self.prefix}/usr", *options])  # fmt: skip
