"""A database on a PostgreSQL test server, seen through another driver than Headrace's."""

from contextlib import contextmanager

import psycopg
from psycopg import rows, sql

from harness import unique


class PostgresDatabase:
    """A database of its own, dropped afterwards."""

    def __init__(self, server):
        self.server, self.name = server, unique("test")
        self.url = f"{server.url.rpartition('/')[0]}/{self.name}"

    def __enter__(self):
        with self.connect("postgres") as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
        return self

    def __exit__(self, *_):
        if self.server.pid:
            with self.connect("postgres") as connection:
                connection.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")

    def connect(self, database=None):
        return psycopg.connect(
            self.url,
            dbname=database or self.name,
            autocommit=True,
            sslmode="disable",
            options="-c TimeZone=UTC",
            cursor_factory=psycopg.ClientCursor,
        )

    def run(self, statements, *values):
        """The rows of the last statement, as tuples. Values fill `%s`."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statements, values or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def count(self, table="t"):
        """0 while the table is missing."""
        name = sql.Identifier(*table.split("."))
        try:
            return self.run(sql.SQL("SELECT count(*) FROM {}").format(name))[0][0]
        except psycopg.errors.UndefinedTable:
            return 0

    @contextmanager
    def role(self, grants=""):
        """A role's name, and a URL that logs in as it. `grants` name it as `{}`."""
        name = unique("role")
        self.run(f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss wörd'; {grants.replace('{}', name)}")
        try:
            yield name, f"postgres://{name}:p%40ss%20w%C3%B6rd@{self.url.partition('@')[2]}"
        finally:
            self.run(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")

    def records(self, table="t"):
        """Its rows by column, ordered by the first."""
        name = sql.Identifier(*table.split("."))
        with self.connect() as connection, connection.cursor(row_factory=rows.dict_row) as cursor:
            return cursor.execute(sql.SQL("SELECT * FROM {} ORDER BY 1").format(name)).fetchall()

    def sink(self, table="t", **keys):
        return {"type": "postgres", "connection": self.url, "table": table, **keys}
