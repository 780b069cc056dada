"""Requests to a Kafka cluster.

Records are fetched here and not through aiokafka's consumer, which spends more on each record
than all the rest of a pipeline, and prefetches a megabyte for every partition.
"""

import asyncio
from base64 import urlsafe_b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup, CoordinationType
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from ...config.connection import Connection
from ...config.errors import Halt, Outage
from .metadata import TopicsRequest

EARLIEST, LATEST = -2, -1
REQUEST_MS = 15_000
FETCH_WAIT_MS = 500
FETCH_BYTES = 4 << 20
COORDINATOR_TRIES = 10
CONSUMER = -1


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


class Topic(NamedTuple):
    id: str
    leaders: dict[int, int]


class Fetched(NamedTuple):
    partition: Partition
    end: int
    """The offset up to which there are committed records."""
    aborted: list[tuple[int, int]]
    """The producer and first offset of each aborted transaction."""
    data: bytes


def client_options(server: Connection) -> dict[str, Any]:
    context = server.ssl_context()
    return {
        "bootstrap_servers": [
            f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in server.addresses
        ],
        "client_id": "headrace",
        "security_protocol": "SSL" if context else "PLAINTEXT",
        "ssl_context": context,
    }


@contextmanager
def as_outage(server: Connection) -> Iterator[None]:
    try:
        yield
    except (errors.KafkaConnectionError, errors.NodeNotReadyError, OSError):
        raise Outage(f"Kafka at {server}: cannot connect") from None
    except errors.KafkaError as error:
        raise Outage(f"Kafka at {server}: {error}") from None
    except NotImplementedError:
        raise Halt(f"Kafka at {server} is older than 2.8, and does not give topic ids") from None


def _by_topic(values: Mapping[Partition, tuple[Any, ...]]) -> list[tuple[str, list[Any]]]:
    topics = defaultdict(list)
    for (topic, number), fields in values.items():
        topics[topic].append((number, *fields))
    return list(topics.items())


class Cluster:
    def __init__(self, server: Connection) -> None:
        self.server = server
        self._client = AIOKafkaClient(request_timeout_ms=REQUEST_MS, **client_options(server))
        self._leaders: dict[Partition, int] = {}

    async def connect(self) -> None:
        with as_outage(self.server):
            await self._client.bootstrap()

    async def aclose(self) -> None:
        await self._client.close()

    async def _ask(self, node: int, request: Any, group: int = ConnectionGroup.COORDINATION) -> Any:
        """By default on a second connection, where it need not wait behind a long fetch."""
        with as_outage(self.server):
            return await self._client.send(node, request, group=group)

    def _check(self, code: int, subject: object) -> None:
        if code:
            raise Outage(f"Kafka at {self.server}: {subject}: {errors.for_code(code).__name__}")

    async def topics(self, names: list[str] | None, node: int | None = None) -> dict[str, Topic]:
        """These topics, or all but the internal ones. This never creates a topic."""
        response = await self._ask(
            self._client.get_random_node() if node is None else node, TopicsRequest(names)
        )
        topics = {}
        for error, name, topic_id, internal, partitions, *_ in response.topics:
            if error == errors.UnknownTopicOrPartitionError.errno:
                raise Outage(f"Kafka at {self.server} has no topic '{name}'")
            self._check(error, name)
            if names or not internal:
                leaders = {number: leader for _, number, leader, *_ in partitions}
                topics[name] = Topic(urlsafe_b64encode(topic_id).decode().rstrip("="), leaders)
                self._leaders.update({Partition(name, n): leader for n, leader in leaders.items()})
        return topics

    def by_leader(self, partitions: Collection[Partition]) -> dict[int, list[Partition]]:
        groups = defaultdict(list)
        for partition in partitions:
            if self._leaders.get(partition, -1) < 0:
                raise Outage(f"Kafka at {self.server}: {partition} has no leader")
            groups[self._leaders[partition]].append(partition)
        return groups

    async def offsets(
        self, partitions: Collection[Partition], when: int, committed: bool = True
    ) -> dict[Partition, int]:
        """The first offset at or after a time in milliseconds, or `EARLIEST` or `LATEST`."""
        found = {}
        for leader, led in self.by_leader(partitions).items():
            request = OffsetRequest(
                CONSUMER, int(committed), _by_topic(dict.fromkeys(led, (when,)))
            )
            for topic, answers in (await self._ask(leader, request)).topics:
                for number, error, _, offset, *_ in answers:
                    self._check(error, Partition(topic, number))
                    found[Partition(topic, number)] = offset
        return found

    async def offsets_since(
        self, partitions: Collection[Partition], time: datetime
    ) -> dict[Partition, int]:
        ends = await self.offsets(partitions, LATEST)
        found = await self.offsets(partitions, max(0, round(time.timestamp() * 1000)))
        return {each: ends[each] if found[each] < 0 else found[each] for each in partitions}

    async def fetch(
        self, leader: int, offsets: Mapping[Partition, int], each_bytes: int
    ) -> list[Fetched]:
        """Committed records. The partitions named first are served first.

        Only the first gets a batch that is larger than `each_bytes`.
        """
        wanted = [
            (topic, [(number, offset, each_bytes)]) for (topic, number), offset in offsets.items()
        ]
        request = FetchRequest(FETCH_WAIT_MS, 1, FETCH_BYTES, 1, wanted)
        response = await self._ask(leader, request, ConnectionGroup.DEFAULT)
        self._check(response.error_code, "fetch")
        fetched = []
        for topic, answers in response.topics:
            for number, error, _, stable, _, aborted, *_, data in answers:
                self._check(error, Partition(topic, number))
                fetched.append(
                    Fetched(Partition(topic, number), stable, aborted or [], data or b"")
                )
        return fetched

    async def _coordinator(self, group: str) -> int:
        look_up = partial(self._client.coordinator_lookup, CoordinationType.GROUP, group)
        with as_outage(self.server):
            for _ in range(COORDINATOR_TRIES):  # a new cluster chooses one when first asked
                with suppress(errors.GroupCoordinatorNotAvailableError):
                    return int(await look_up())
                await asyncio.sleep(0.2)
            return int(await look_up())

    async def group_offsets(self, group: str) -> dict[Partition, int]:
        response = await self._ask(await self._coordinator(group), OffsetFetchRequest(group, None))
        self._check(response.error_code, f"the group {group}")
        return {
            Partition(topic, number): offset
            for topic, answers in response.topics
            for number, offset, *_ in answers
            if offset >= 0
        }

    async def commit_offsets(self, group: str, offsets: Mapping[Partition, int]) -> None:
        """From outside the group, which Kafka allows while it has no members."""
        topics = _by_topic({partition: (offset, "") for partition, offset in offsets.items()})
        response = await self._ask(
            await self._coordinator(group), OffsetCommitRequest(group, -1, "", -1, topics)
        )
        for _, answers in response.topics:
            for _, error in answers:
                self._check(error, f"the group {group}")
