"""A file, filtered and computed, to a topic or a URL. The whole command is timed."""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from .arena import Arena, WrongOutput
from .datasets import Dataset
from .files import RUN, seconds
from .streams import FILTER, filtered_summary

PARTITIONS = 4


def _rate(arena: Arena, data: Dataset, sink: Any, received: Callable[[], Iterable[Any]]) -> float:
    arena.clear()
    arena.flow({"type": "file", "path": str(data.csv)}, FILTER, sink)
    rate = data.count / seconds(arena, RUN)
    ids = [row["order_id"] for row in received()]
    if not len(ids) == len(set(ids)) == filtered_summary(data)[0]:
        raise WrongOutput(f"{len(ids)} rows arrived, of which {len(set(ids))} differ")
    return rate


def to_kafka(arena: Arena, data: Dataset, **keys: Any) -> float:
    topic = f"bench-out-{secrets.token_hex(4)}"

    async def administer(action: Callable[[Any], Any]) -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=arena.broker)
        await admin.start()
        try:
            await action(admin)
        finally:
            await admin.close()

    async def read() -> list[bytes]:
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(bootstrap_servers=arena.broker, **options) as consumer:
            consumer.assign(every := [TopicPartition(topic, n) for n in range(PARTITIONS)])
            ends, values = await consumer.end_offsets(every), []
            while any([await consumer.position(each) < ends[each] for each in every]):
                for records in (await consumer.getmany(timeout_ms=100)).values():
                    values += [record.value for record in records]
            return values

    asyncio.run(administer(lambda admin: admin.create_topics([NewTopic(topic, PARTITIONS, 1)])))
    try:
        sink = {"type": "kafka", "connection": arena.kafka.url, "topic": topic, **keys}
        return _rate(arena, data, sink, lambda: map(orjson.loads, asyncio.run(read())))
    finally:
        topics = [topic, f"_headrace_positions.{topic}"]
        asyncio.run(administer(lambda admin: admin.delete_topics(topics)))


def to_http(arena: Arena, data: Dataset) -> float:
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            sink = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}", "send": "json"}
            return _rate(arena, data, sink, lambda: (r for b in bodies for r in orjson.loads(b)))
        finally:
            server.shutdown()
