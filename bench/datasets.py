"""Generated input, as files and as topics. Each is made once and kept."""

import asyncio
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from . import GIVE_UP_SECONDS, WORK, wires

FIRST_MILLISECOND = 1_735_689_600_000  # 2025 begins

Columns = tuple[tuple[str, str, str], ...]
"""Each column's name, its MySQL type, and a DuckDB expression of the row number `n`."""


def _pick(salt: int, count: int) -> str:
    return f"(hash(n, {salt}) % {count})::int"


def _money(salt: int, below: int) -> str:
    return f"({_pick(salt, below * 100)} * 0.01)::decimal(12,2)"


_FIRST = "['Ada','Bo','Chidi','Dana','Emil','Farah','Gus','Hana']"
ORDER: Columns = (
    ("order_id", "BIGINT PRIMARY KEY", "n"),
    (
        "customer_name",
        "VARCHAR(50)",
        f"{_FIRST}[1 + {_pick(1, 8)}] || ' Customer' || {_pick(2, 999)}",
    ),
    ("customer_email", "VARCHAR(50)", "'customer' || n || '@example.com'"),
    ("product_id", "INT", _pick(3, 5000)),
    ("price", "DECIMAL(12,2)", _money(4, 200)),
    ("quantity", "INT", f"1 + {_pick(5, 10)}"),
    ("total", "DECIMAL(12,2)", _money(6, 2000)),
)
_KINDS = [("INT", "{pick}"), ("VARCHAR(20)", "'value ' || {pick}"), ("DECIMAL(12,2)", "{money}")]
_MANY = tuple(
    (f"c{i}", _KINDS[i % 3][0], _KINDS[i % 3][1].format(pick=_pick(i, 99999), money=_money(i, 999)))
    for i in range(99)
)
WIDE: Columns = (ORDER[0], *_MANY)
# Each field is in one record in eight, and the later ones appear only as the topic goes on.
SPARSE: Columns = (
    ORDER[0],
    *(
        (name, kind, f"if(hash(n, '{name}') % 8 = 0 and n > {i * 2000}, {value}, NULL)")
        for i, (name, kind, value) in enumerate(_MANY[:60])
    ),
)
_LINE = (
    "{'sku': 'SKU-' || hash(n, i) % 99999, 'qty': i, 'note': md5((n + i)::text), 'tags': ['a', "
    "'b']}"
)
NESTED: Columns = (ORDER[0], ("lines", "JSON", f"to_json([{_LINE} for i in range(180)])"))
_ITEM = "{'line': i, 'sku': 'SKU-' || hash(n, i) % 99999, 'qty': 1 + (hash(i, n) % 9)::int}"
WITH_LINES: Columns = (*ORDER, ("lines", "JSON", f"[{_ITEM} for i in range(1 + {_pick(7, 5)})]"))
PRODUCT: Columns = (
    ("product_id", "BIGINT PRIMARY KEY", "n"),
    ("category", "VARCHAR(20)", f"'category ' || {_pick(1, 40)}"),
)
_MOMENT = f"timestamp '2025-01-01' + to_milliseconds({_pick(1, 2_000_000_000)})"
TYPED: Columns = (
    ORDER[0],
    (
        "amount",
        "DECIMAL(24,6)",
        f"(hash(n) % 10**17::ubigint)::bigint || '.' || {_pick(2, 999999)}",
    ),
    ("day", "DATE", f"date '2020-01-01' + {_pick(3, 2000)}"),
    ("seen", "DATETIME(3)", f"strftime({_MOMENT}, '%Y-%m-%dT%H:%M:%S.%g')"),
    ("city", "VARCHAR(40)", f"['Malmö', '東京都', 'Кишинёв', 'São \"P\" 🦊'][1 + {_pick(4, 4)}]"),
    ("ratio", "DOUBLE", f"{_pick(5, 10**9)} / 7"),
)


def one_of_many(number: int) -> Columns:
    """An order with one more column, which no other number gives it."""
    return (*ORDER, _MANY[number])


@dataclass(frozen=True)
class Dataset:
    columns: Columns
    count: int
    partitions: int = 4
    keys: int | None = None
    """Records repeat this many keys. It is a multiple of `partitions`, so a key keeps its order."""
    bad_every: int | None = None
    """Every so many records is, in turn, cut off, of the wrong type, or too long."""
    intact: bool = False
    """Those records are sent unspoiled, and the flow is to refuse them."""
    deleted: bool = False
    """Or a tombstone follows each of them."""
    repeat_every: int | None = None
    """Every so many records is sent twice."""
    indexes: tuple[str, ...] = ()
    wire: str = ""
    """How the topic holds the records, unless as plain JSON: one of `wires.ENCODERS`."""
    timed: bool = False
    """Record `n` is stamped `n` milliseconds after `FIRST_MILLISECOND`."""

    @cached_property
    def name(self) -> str:
        traits = self.columns, self.count, self.partitions, self.keys, self.bad_every
        described = repr((*traits, self.intact, self.repeat_every)).encode()
        return f"bench_{hashlib.sha256(described).hexdigest()[:10]}{'_deleted' * self.deleted}"

    @property
    def topic_name(self) -> str:
        return "_".join(filter(None, [self.name, self.wire, "timed" * self.timed]))

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self.columns]

    @property
    def good(self) -> int:
        return self.count - (self.count // self.bad_every if self.bad_every else 0)

    def create_table(self, table: str = "t") -> str:
        parts = [f"`{name}` {kind}" for name, kind, _ in self.columns]
        parts += [f"KEY ({column})" for column in self.indexes]
        return f"CREATE TABLE {table} ({', '.join(parts)})"

    def select(self, where: str = "true") -> str:
        values = [f'{value} AS "{name}"' for name, _, value in self.columns]
        if self.keys:
            values[0] = f"n % {self.keys} AS order_id"
        return f"SELECT {', '.join(values)} FROM range({self.count}) t(n) WHERE {where}"

    def _file(self, suffix: str, query: str, options: str) -> Path:
        path = WORK / "data" / f"{self.name}.{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            duckdb.sql(f"COPY ({query}) TO '{path}.new' ({options})")
            Path(f"{path}.new").rename(path)
        return path

    @property
    def csv(self) -> Path:
        """The good records."""
        good = f"n % {self.bad_every} != {self.bad_every // 2}" if self.bad_every else "true"
        return self._file("csv", self.select(good), "FORMAT csv, NULLSTR 'NULL'")

    @property
    def json(self) -> Path:
        query = self.select()
        if self.columns is SPARSE:
            query = f"SELECT json_merge_patch('{{}}', to_json(r)) FROM ({query}) r"
            return self._file("jsonl", query, "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t'")
        return self._file("jsonl", query, "FORMAT json")

    def topic(self, broker: str) -> str:
        asyncio.run(asyncio.wait_for(self._produce(broker), GIVE_UP_SECONDS))
        return self.topic_name

    async def _produce(self, broker: str) -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=broker)
        await admin.start()
        try:
            if f"{self.topic_name}_done" in (topics := await admin.list_topics()):
                return
            if self.topic_name in topics:
                await admin.delete_topics([self.topic_name])
                await asyncio.sleep(2)
            await admin.create_topics(
                [NewTopic(self.topic_name, self.partitions, 1, None, {"retention.ms": "-1"})]
            )
            options = {"enable_idempotence": True, "max_batch_size": 1 << 17}
            async with AIOKafkaProducer(bootstrap_servers=broker, **options) as producer:
                await self._send(producer)
            await admin.create_topics([NewTopic(f"{self.topic_name}_done", 1, 1)])
        finally:
            await admin.close()

    async def _send(self, producer: AIOKafkaProducer) -> None:
        batches = [producer.create_batch() for _ in range(self.partitions)]
        with self.json.open("rb") as lines:
            for n, line in enumerate(lines):
                partition = n % self.partitions
                stamp = FIRST_MILLISECOND + n if self.timed else None
                for key, value in self._messages(n, line.rstrip()):
                    while not batches[partition].append(key=key, value=value, timestamp=stamp):
                        full, batches[partition] = batches[partition], producer.create_batch()
                        await producer.send_batch(full, self.topic_name, partition=partition)
        for partition, batch in enumerate(batches):
            await producer.send_batch(batch, self.topic_name, partition=partition)

    def _is_bad(self, n: int) -> bool:
        return bool(self.bad_every and n % self.bad_every == self.bad_every // 2)

    def _messages(self, n: int, value: bytes) -> Iterator[tuple[bytes | None, bytes | None]]:
        if self.deleted and (previous := n - self.partitions) >= 0 and self._is_bad(previous):
            yield b"%d" % previous, None
        yield wires.ENCODERS[self.wire](value) if self.wire else (None, self._spoiled(n, value))
        if self.repeat_every and n % self.repeat_every == 0:
            yield None, value

    def _spoiled(self, n: int, value: bytes) -> bytes:
        if self.intact or not self.bad_every or not self._is_bad(n):
            return value
        return [
            value[:40],
            value.replace(b'"quantity":', b'"quantity":"many","x":').replace(
                b',"x":', b',"product_id":'
            ),
            value.replace(b"@example", b"@" + b"long" * 20),
        ][n // self.bad_every % 3]
