"""Sending a task's records."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer

from ...config.errors import Failure
from ...config.expressions import as_text, from_json
from ...connections.kafka.cluster import REQUEST_MS, Cluster, Topic, as_outage, client_options
from ...connections.kafka.properties import COMPRESSION, TOPIC_NAME, TRANSACTION_MS
from ...connections.kafka.serdes import EPOCH, serialize
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from ...formats import ion
from ...formats.options import Unreadable
from . import Produce

AT_ONCE = 1000
PARTING_SECONDS = 3
FIELDS = ("key", "value", "headers", "topic", "partition", "timestamp", "offset")
"""A consumed record has an offset, which means nothing here."""


class Record(NamedTuple):
    """In the order of `send`'s arguments."""

    topic: str
    value: bytes | None
    key: bytes | None
    partition: int | None
    timestamp: int | None
    headers: list[tuple[str, bytes | None]]


async def produce(task: Produce, job: Job) -> int:
    records, count = _records(task, job), 0
    topics: dict[str, Topic] = {}
    async with aclosing(Cluster(task.connection)) as cluster:
        await cluster.connect()
        with as_outage(task.connection):
            async with _producer(task, job) as producer:
                while some := await in_thread(list, islice(records, AT_ONCE)):
                    # The producer's own look-up would have the broker create a missing topic.
                    if new := {each.topic for each in some} - topics.keys():
                        topics |= await cluster.topics(sorted(new))
                    for topic, _, _, partition, *_ in some:
                        if partition is not None and partition not in topics[topic].leaders:
                            raise Failure(f"the topic '{topic}' has no partition {partition}")
                    await asyncio.gather(*[await producer.send(*each) for each in some])
                    count += len(some)
    return count


@asynccontextmanager
async def _producer(task: Produce, job: Job) -> AsyncIterator[AIOKafkaProducer]:
    compression = task.properties.get(COMPRESSION, "none")
    # The same in each attempt, so that Kafka aborts what an earlier one left open.
    identity = f"headrace-{job.run.id}-{job.record.key}"
    producer = AIOKafkaProducer(
        enable_idempotence=True,
        transactional_id=identity if task.transactional else None,
        transaction_timeout_ms=int(task.properties.get(TRANSACTION_MS, 60_000)),
        compression_type=None if compression == "none" else compression,
        request_timeout_ms=REQUEST_MS,
        max_batch_size=256 << 10,
        **client_options(task.connection),
    )
    try:
        await producer.start()
        if task.transactional:
            await producer.begin_transaction()
        yield producer
        if task.transactional:
            await producer.commit_transaction()
    except BaseException:
        if task.transactional:
            with suppress(Exception):  # the broker aborts it too, once it has timed out
                await asyncio.wait_for(producer.abort_transaction(), PARTING_SECONDS)
        raise
    finally:
        with suppress(Exception):
            await asyncio.wait_for(producer.stop(), PARTING_SECONDS)
        await producer.client.close()


def _records(task: Produce, job: Job) -> Iterator[Record]:
    for number, row in enumerate(_rows(task.source, job), 1):
        try:
            yield _record(task, row)
        except ValueError as error:
            raise Failure(f"from: record {number}: {error}") from None


def _rows(source: Any, job: Job) -> Iterator[Any]:
    if isinstance(source, str) and source.lstrip().startswith(("[", "{")):
        source = from_json(source)
    if isinstance(source, str):
        with job.file(source).open("rb") as file:
            try:
                yield from ion.load(file)
            except Unreadable as error:
                raise Failure(f"from: record {error.line}: {error.cause}") from None
    else:
        yield from source if isinstance(source, list) else [source]


def _record(task: Produce, row: Any) -> Record:
    if not isinstance(row, Mapping) or not row.keys() & {"key", "value"}:
        raise ValueError("expected a map with a 'value', and perhaps a 'key'")
    if unknown := row.keys() - set(FIELDS):
        raise ValueError(f"'{min(unknown)}' would not be sent; put it inside 'value'")
    if not TOPIC_NAME.fullmatch(topic := as_text(row.get("topic") or task.topic)):
        raise ValueError(f"'{topic}' is not a topic name" if topic else "it has no topic")
    parts = []
    for part, serde in (("value", task.value_serializer), ("key", task.key_serializer)):
        try:
            parts.append(serialize(serde, row.get(part)))
        except ValueError as error:
            raise ValueError(f"its {part} cannot be written as {serde}: {error}") from None
    partition = as_text(row.get("partition"))
    if partition and not partition.isdecimal():
        raise ValueError("its partition is not a whole number")
    number = int(partition) if partition else None
    time, headers = _milliseconds(row.get("timestamp")), _headers(row.get("headers") or [])
    return Record(topic, parts[0], parts[1], number, time, headers)


def _milliseconds(time: Any) -> int | None:
    if not (text := as_text(time)):
        return None
    try:
        moment = EPOCH + timedelta(milliseconds=int(text)) if text.isdecimal() else None
        moment = moment or datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError("its timestamp is neither a time nor milliseconds since 1970") from None
    if (moment := moment.replace(tzinfo=moment.tzinfo or UTC)) < EPOCH:
        raise ValueError("its timestamp is before 1970")
    return (moment - EPOCH) // timedelta(milliseconds=1)


def _headers(headers: Any) -> list[tuple[str, bytes | None]]:
    headers = from_json(headers) if isinstance(headers, str) else headers
    maps = headers if isinstance(headers, list) else [headers]
    if not all(isinstance(each, Mapping) for each in maps):
        raise ValueError("its headers are neither a map nor a list of maps")
    return [(name, serialize("STRING", value)) for each in maps for name, value in each.items()]
