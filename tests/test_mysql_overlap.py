"""Rows are written out of order, or on two connections, only where nobody could tell."""

import random
from dataclasses import replace

import pytest

from harness import Log, Tombstone
from headrace.connections.tables.writer import TableWriter
from headrace.engine import delivery, session
from headrace.testing import project as scratch

BATCH = 150


class Rush(Log):
    """Sends its batches without waiting for any to commit."""

    async def run(self, feed):
        async def no_wait():
            pass

        feed.drain = no_wait
        await super().run(feed)


@pytest.fixture
def early(monkeypatch):
    """For each attempt to write early, whether it did."""
    attempts, write_early = [], TableWriter.write_early

    async def noted(writer, rows, ahead):
        attempts.append(bool(written := await write_early(writer, rows, ahead)))
        return written

    monkeypatch.setattr(TableWriter, "write_early", noted)
    monkeypatch.setattr(delivery, "OVERLAP_BYTES", 0)
    monkeypatch.setattr(session, "BATCH_BYTES", 0)
    return attempts


def rush(project, records, patience=0):
    log = Rush(type="log", records=records, cuts=range(0, len(records), BATCH))
    return project.run(triggers={"log": log}, patience=patience)


@pytest.mark.parametrize("keys", [{}, {"key": "id"}, {"key": "id", "mode": "patch"}])
def test_batches_without_a_shared_key_overlap(project, db, early, keys):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n TINYINT)")
    project.flow(db.sink(**keys))
    status = rush(project, [{"id": n, "n": 999 if n % 500 == 7 else 1} for n in range(3000)])
    assert sum(early) > 5
    assert db.run("SELECT COUNT(*), SUM(n) FROM t") == [(2994, 2994)]
    assert [letter.position for letter in project.letters()] == list(range(7, 3000, 500))
    assert status.totals["mysql"].written == 2994


@pytest.mark.parametrize(
    "table",
    [
        "(seq INT AUTO_INCREMENT PRIMARY KEY, id INT, parent INT)",
        "(id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES t (id))",
        "(id INT PRIMARY KEY, parent INT UNIQUE)",
        "(id INT, parent INT); CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET @n = NEW.id",
    ],
    ids=["numbered", "foreign key", "two unique indexes", "trigger"],
)
def test_a_table_whose_rows_depend_on_each_other_gets_one_writer(project, db, early, table):
    db.run(f"CREATE TABLE t {table}")
    project.flow(db.sink())
    rush(project, [{"id": n, "parent": n - 1 if n else None} for n in range(1500)])
    assert early and not any(early)
    assert db.run("SELECT id FROM t ORDER BY 1") == [(n,) for n in range(1500)]


@pytest.mark.parametrize("seed", range(4))
def test_each_key_keeps_its_order(project, db, early, seed):
    db.run("CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)")
    project.flow(db.sink(key="id", deletes=True))
    chance, records, expected = random.Random(seed), [], {}
    for n in range(4500):
        key = f"k{chance.randrange(max(0, n - 200), n + 1) if chance.random() < 0.02 else n}"
        if chance.random() < 0.001:
            records.append(Tombstone(key))
            expected.pop(key, None)
        else:
            records.append({"id": chance.choice([key, key.upper()]), "n": n})
            expected[key] = n
    rush(project, records)
    assert True in early and False in early
    assert dict(db.run("SELECT LOWER(id), n FROM t")) == expected


def test_rows_overlap_only_where_they_hold_their_kafka_keys(project, db, kafka, early, monkeypatch):
    def keyed(records, start, plain=scratch.messages_of):
        return replace(plain(records, start), keys=[b"%d" % each["key"] for each in records])

    monkeypatch.setattr(scratch, "messages_of", keyed)
    db.run("CREATE TABLE t (id INT PRIMARY KEY, `key` INT, n INT)")
    topic = {"type": "kafka", "connection": "kafka://127.0.0.1:1", "topic": "unused"}
    project.flow(db.sink(keyFrom="kafka"), triggers=[topic])
    records = [{"id": n, "key": n, "n": n} for n in range(3000)]
    records[1000]["key"] = 1001
    records[2000] |= {"id": None, "key": 1900}  # of the batch before
    rush(project, records)
    assert sum(early) > 5 and False in early
    expected = {n: n for n in range(3000) if n not in (1000, 2000)} | {1900: 2000}
    assert dict(db.run("SELECT id, n FROM t")) == expected
    assert [letter.position for letter in project.letters()] == [1000]


def test_the_later_writer_gives_way_when_the_earlier_one_waits_for_it(project, db, early, caplog):
    project.flow(db.sink())
    # The widening has to wait for the table, which the batch after it has begun to write to.
    rush(project, [{"id": n, "v": "text" if n == 6 * BATCH else n} for n in range(12 * BATCH)])
    assert db.run("SELECT id, v FROM t ORDER BY id") == [
        (n, "text" if n == 6 * BATCH else str(n)) for n in range(12 * BATCH)
    ]
    assert any(early)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("key", ["INT", "VARCHAR(9) COLLATE utf8mb4_general_ci"])
def test_of_duplicates_the_first_that_the_server_takes_stays(project, db, key):
    db.run(f"CREATE TABLE t (id {key} PRIMARY KEY, n INT CHECK (n % 7 > 0))")
    project.flow(db.sink(), deadLetters={"maxRatio": 1})
    chance, expected = random.Random(1), {}
    prefixes = [""] if key == "INT" else ["k", "K"]
    records = [
        {"id": f"{chance.choice(prefixes)}{chance.randrange(900)}", "n": n} for n in range(900)
    ]
    for each in records:
        if each["n"] % 7:
            expected.setdefault(each["id"].lower(), each["n"])
    project.push(*records, cuts=range(0, 900, BATCH))
    assert dict(db.run("SELECT LOWER(id), n FROM t")) == expected
    refused = sorted(letter.position for letter in project.letters())
    assert refused == sorted(set(range(900)) - set(expected.values()))
