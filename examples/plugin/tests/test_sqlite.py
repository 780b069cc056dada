import json
import sqlite3
from contextlib import closing

import pytest

from headrace.testing.project import ScratchProject
from headrace.testing.sinks import SinkConformance, Subject


class SqliteFile(Subject):
    stage = {"type": "sqlite", "path": "out.db"}
    effects = ["headrace_example.sqlite:SqliteWriter.call"]

    def rows(self, root):
        with closing(sqlite3.connect(root / "out.db")) as db:
            return [json.loads(record) for (record,) in db.execute("SELECT record FROM records")]


class TestSqlite(SinkConformance):
    @pytest.fixture
    def subject(self):
        return SqliteFile()


def test_a_row_that_breaks_a_constraint_is_a_dead_letter(tmp_path):
    project = ScratchProject(tmp_path)
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        db.execute("CREATE TABLE records (record CHECK (json_extract(record, '$.n') > 0))")
    project.flow({"type": "keep", "fields": ["n"]}, SqliteFile.stage)
    project.push({"n": 1, "other": 1}, {"n": -2}, {"n": 3})
    assert SqliteFile().rows(tmp_path) == [{"n": 1}, {"n": 3}]
    assert [letter.raw for letter in project.letters()] == [b'{"n": -2}']
