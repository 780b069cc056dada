"""The `postgres` sink, in the suite that every sink must pass."""

import pytest

from headrace.testing.crashes import preload
from headrace.testing.sinks import SinkConformance, Subject

preload("headrace.sinks.postgres.database")


class PostgresTable(Subject):
    effects = tuple(
        f"headrace.sinks.postgres.database:PostgresDatabase.{name}"
        for name in ("define", "write", "commit")
    )

    def __init__(self, database, **keys):
        self.database, self.stage = database, database.sink("sales.t", **keys)

    def rows(self, root):
        return self.database.records("sales.t") if self.database.count("sales.t") else []

    def clear(self):
        self.database.run("DROP SCHEMA IF EXISTS sales CASCADE")


class TestPostgres(SinkConformance):
    @pytest.fixture(params=[{}, {"key": "n"}], ids=["append", "upsert"])
    def subject(self, request, postgres):
        return PostgresTable(postgres, **request.param)
