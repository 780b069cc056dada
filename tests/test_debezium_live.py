"""Debezium itself captures MySQL and PostgreSQL, and the mirrors must equal their sources."""

import shutil
from contextlib import contextmanager

from debezium import Debezium
from harness import eventually, unique

MYSQL_TABLES = """
CREATE TABLE kinds (
  id BIGINT PRIMARY KEY, price DECIMAL(12,3), wide DECIMAL(50,10), day DATE, whole DATETIME,
  fine DATETIME(6), instant TIMESTAMP(6) NULL, span TIME(6), year YEAR, doc JSON, bits BIT(12),
  flag BIT(1), choice ENUM('a','b'), choices SET('x','y'), data BLOB, single FLOAT, ratio DOUBLE,
  huge BIGINT UNSIGNED, truth BOOLEAN, note VARCHAR(9) DEFAULT 'default');
CREATE TABLE days (day DATE, price DECIMAL(5,2), n INT, PRIMARY KEY (day, price))
"""
MYSQL_ROWS = """
INSERT INTO kinds VALUES ({0}1, -12.5, 1e39, '1000-01-01', '2025-06-01 10:00:00',
  '9999-12-31 23:59:59.999999', '2025-06-01 10:00:00.12', '-838:59:58.5', 2024, '{{"a": [1, 2.5]}}',
  b'100000000101', 1, 'b', 'x,y', x'00ff', 1.1, 2e23, 18446744073709551615, true, NULL);
INSERT INTO kinds (id, note) VALUES ({0}2, '🦊\\\\'), ({0}3, '');
INSERT INTO days VALUES ('2025-01-0{0}', 1.5, 1), ('2025-01-0{0}', -1, 2)
"""
MYSQL_CHANGES = """
UPDATE kinds SET price = 0.001, doc = NULL WHERE id = 11;
UPDATE kinds SET id = 99 WHERE id = 21;
DELETE FROM kinds WHERE id = 13;
TRUNCATE days;
INSERT INTO days VALUES ('2026-01-01', 2.5, 3), ('2026-01-01', 3.5, 4);
UPDATE days SET price = 4.5 WHERE n = 4
"""
POSTGRES_TABLES = """
CREATE EXTENSION hstore;
CREATE TABLE kinds (
  id uuid PRIMARY KEY, n int NOT NULL, price numeric(12,3), free numeric, day date, local timestamp,
  instant timestamptz, clock time, zoned timetz, span interval, doc jsonb, data bytea, single real,
  ratio float8, truth bool, note text DEFAULT 'default');
CREATE TABLE emptied (id int PRIMARY KEY)
"""
LARGE = """
CREATE TABLE large (id int PRIMARY KEY, n int, body text, data bytea, doc jsonb, words text[],
  numbers int[], ids uuid[], pairs {})
"""
POSTGRES_ROWS = """
INSERT INTO kinds VALUES (md5('{0}')::uuid, {0}1, -0.5, 1e30 + 0.01, '0001-01-01',
  '1969-12-31 23:59:59.000001', '2025-06-01 10:00:00.5+02', '10:00:00.25', '10:00:00+00',
  '26:00:03.5', '{{"a": 0.10000000000000000001}}', '\\x00ff', 1.1, 1e-300, true, NULL);
INSERT INTO kinds (id, n) VALUES (gen_random_uuid(), {0}2);
INSERT INTO large SELECT {0}, 0, string_agg(word, ''), string_agg(word, '')::bytea, jsonb_agg(word),
    array_agg(word), array_agg(hashtext(word)), array_agg(word::uuid),
    hstore('a', string_agg(word, ''))
  FROM (SELECT md5(n::text) AS word FROM generate_series(1, 900) n) words;
INSERT INTO emptied VALUES ({0})
"""
POSTGRES_CHANGES = """
UPDATE large SET n = 1;
UPDATE large SET body = 'short' WHERE id = 1;
UPDATE kinds SET id = gen_random_uuid(), price = 7 WHERE n = 11;
DELETE FROM kinds WHERE n = 22;
SELECT pg_logical_emit_message(true, 'note', 'hello');
TRUNCATE emptied;
INSERT INTO emptied VALUES (9)
"""
POSTGRES_QUERIES = [
    """SELECT id::text, n, price, free, day, local, instant, clock, zoned::timetz, span::interval,
      doc::jsonb::text, data, single::real, ratio, truth, note FROM kinds ORDER BY n""",
    "SELECT id, n, body, data, doc, words, numbers, ids, to_jsonb(pairs) FROM large ORDER BY id",
    "SELECT * FROM emptied",
]


@contextmanager
def capturing(kafka, prefix, mysql, postgres):
    def connector(name, database, settings):
        return {
            "connector.class": f"io.debezium.connector.{name}",
            "database.hostname": "127.0.0.1",
            "database.port": database.server.port,
            "database.user": "admin",
            "database.password": database.server.password,
            "skipped.operations": "none",
            "provide.transaction.metadata": "true",
            "poll.interval.ms": 50,
            **settings,
        }

    of_mysql = {
        "topic.prefix": f"{prefix}.mysql",
        "database.server.id": 77,
        "database.include.list": mysql.name,
        "bigint.unsigned.handling.mode": "precise",
        "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
    }
    of_postgres = {
        "topic.prefix": f"{prefix}.postgres",
        "database.dbname": postgres.name,
        "plugin.name": "pgoutput",
        "slot.name": prefix,
    }
    connectors = {
        "mysql": connector("mysql.MySqlConnector", mysql, of_mysql),
        "postgres": connector("postgresql.PostgresConnector", postgres, of_postgres),
    }
    worker = Debezium(unique("scratch"), kafka.server, connectors)
    try:
        worker.start()
        yield
    finally:
        worker.stop()
        shutil.rmtree(worker.folder)
        topics = kafka.admin(lambda admin: admin.list_topics())
        kafka.topics.update(each for each in topics if each.startswith(prefix))
        eventually(lambda: not postgres.run("SELECT 1 FROM pg_replication_slots WHERE active"))


def wait_for(kafka, topic, count):
    eventually(lambda: topic in kafka.admin(lambda admin: admin.list_topics()))
    eventually(lambda: len(kafka.committed(topic)) == count)


def test_mirrors_equal_the_databases_that_debezium_captures(
    project, kafka, own_mysql, own_postgres, mysql, postgres
):
    prefix = unique("shop")
    own_mysql.run(f"{MYSQL_TABLES}; {MYSQL_ROWS.format(1)}")
    own_postgres.run(f"{POSTGRES_TABLES}; {LARGE.format('hstore')}; {POSTGRES_ROWS.format(1)}")
    with capturing(kafka, prefix, own_mysql, own_postgres):
        own_mysql.run(f"{MYSQL_ROWS.format(2)}; {MYSQL_CHANGES}")
        own_postgres.run(f"{POSTGRES_ROWS.format(2)}; {POSTGRES_CHANGES}")
        wait_for(kafka, f"{prefix}.mysql.{own_mysql.name}.days", 10)
        wait_for(kafka, f"{prefix}.postgres.public.emptied", 4)
    update = kafka.committed(f"{prefix}.postgres.public.large")[2]
    assert update.value.count(b"__debezium_unavailable_value") == 5

    mysql.run(MYSQL_TABLES)
    postgres.run(LARGE.format("jsonb"))  # Headrace makes the others
    for name, mirror in {"mysql": mysql, "postgres": postgres}.items():
        pattern = rf"{prefix}\.{name}(\..*)?"  # with its topics of transactions and definitions
        trigger = kafka.trigger([], pattern=pattern, group=unique("group"), envelope="debezium")
        project.flow(mirror.sink("{{ topic | split('[.]') | last }}"), triggers=[trigger], id=name)
        project.run(name)
    assert not project.letters()
    for query in ("SELECT * FROM kinds ORDER BY id", "SELECT * FROM days ORDER BY n"):
        assert mysql.run(query) == own_mysql.run(query)
    for query in POSTGRES_QUERIES:
        assert postgres.run(query) == own_postgres.run(query)
