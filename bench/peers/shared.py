"""What the benchmark tells a peer, and the SQL that they all write."""

import os
from operator import itemgetter

BROKER, TOPIC, GROUP = map(os.environ.get, ("BROKER", "TOPIC", "GROUP"))
INPUT, OUTPUT = os.environ.get("INPUT"), os.environ.get("OUTPUT")
WORKER, WORKERS = int(os.environ.get("WORKER", 0)), int(os.environ.get("WORKERS", 1))
PARTITIONS = 4
LOGIN = {
    "host": "127.0.0.1",
    "port": int(os.environ["PORT"]),
    "user": "admin",
    "password": os.environ["PASSWORD"],
}
DATABASE = "bench"
POSTGRES = LOGIN | {"dbname": DATABASE, "sslmode": "disable"} if "POSTGRES" in os.environ else None
UPSERT = int(os.environ.get("UPSERT") or 0)
"""The number of keys, if they repeat."""
URL = "mysql+mysqldb://{user}:{password}@{host}:{port}/bench?ssl_mode=DISABLED".format(**LOGIN)

COLUMNS = [
    "order_id",
    "customer_name",
    "customer_email",
    "product_id",
    "price",
    "quantity",
    "total",
]
INSERT = f"INSERT INTO t ({', '.join(COLUMNS)}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"
if UPSERT:
    INSERT += " ON DUPLICATE KEY UPDATE " + ", ".join(f"{c} = VALUES({c})" for c in COLUMNS[1:])
BATCH = 10_000
# By default librdkafka waits a second whenever its queue is full.
CONSUMER = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}

as_row = itemgetter(*COLUMNS)


class Table:
    def __init__(self):
        import MySQLdb

        self.connection = MySQLdb.connect(**LOGIN, database=DATABASE, ssl_mode="DISABLED")

    def write(self, orders):
        with self.connection.cursor() as cursor:
            cursor.max_stmt_length = 1 << 20
            cursor.executemany(INSERT, list(map(as_row, orders)))
        self.connection.commit()


class Lines:
    def __init__(self):
        import csv

        self.file = open(f"{OUTPUT}{WORKER}", "w", newline="")  # noqa: SIM115
        self.writer = csv.writer(self.file)
        self.writer.writerow([*COLUMNS, "gross"])

    def write(self, orders):
        self.writer.writerows(map(itemgetter(*COLUMNS, "gross"), orders))
        self.file.flush()
        os.fsync(self.file.fileno())


def is_wanted(order):
    return order["quantity"] > 1


def with_gross(order):
    order["gross"] = order["price"] * order["quantity"]
    return order
