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
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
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
TOPIC_RESOURCE = 2
BROKERS_DEFAULT = -1
CREATION_TRIES = 100


class Refusal(Outage):
    """A broker answered with an error code."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class MissingTopic(Outage):
    pass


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


def by_topic(values: Mapping[Partition, tuple[Any, ...]]) -> list[tuple[str, list[Any]]]:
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

    async def refresh(self, topics: list[str] | None) -> None:
        """Learn of brokers that have come, and of these topics' leaders."""
        await self._client.force_metadata_update()
        if topics:
            await self.topics(topics)

    async def ask(
        self, node: int | None, request: Any, group: int = ConnectionGroup.COORDINATION
    ) -> Any:
        """By default on a second connection, where it need not wait behind a long fetch."""
        with as_outage(self.server):
            node = self._client.get_random_node() if node is None else node
            return await self._client.send(node, request, group=group)

    def check(self, code: int, subject: object) -> None:
        if code:
            name = errors.for_code(code).__name__
            raise Refusal(f"Kafka at {self.server}: {subject}: {name}", code)

    async def topics(self, names: list[str] | None, node: int | None = None) -> dict[str, Topic]:
        """These topics, or all but the internal ones. This never creates a topic."""
        response = await self.ask(node, TopicsRequest(names))
        topics = {}
        for error, name, topic_id, internal, partitions, *_ in response.topics:
            if error == errors.UnknownTopicOrPartitionError.errno:
                raise MissingTopic(f"Kafka at {self.server} has no topic '{name}'")
            self.check(error, name)
            if names or not internal:
                leaders = {number: leader for _, number, leader, *_ in partitions}
                topics[name] = Topic(urlsafe_b64encode(topic_id).decode().rstrip("="), leaders)
                self._leaders.update({Partition(name, n): leader for n, leader in leaders.items()})
        return topics

    async def settings(self, topic: str) -> dict[str, str]:
        """None at all, if we may not see them."""
        response = await self.ask(None, DescribeConfigsRequest([(TOPIC_RESOURCE, topic, None)]))
        ((error, *_, entries),) = response.resources
        if error != errors.TopicAuthorizationFailedError.errno:
            self.check(error, topic)
        return {name: value for name, value, *_ in entries}

    async def create_topic(self, name: str, settings: Mapping[str, str]) -> None:
        """With one partition and the brokers' default replicas. It is ready when this returns."""
        new: tuple[Any, ...] = (name, 1, BROKERS_DEFAULT, [], list(settings.items()))
        response = await self.ask(
            await self._controller(), CreateTopicsRequest([new], REQUEST_MS, False)
        )
        if (error := response.topic_errors[0][1]) != errors.TopicAlreadyExistsError.errno:
            self.check(error, f"creating the topic {name}")
        for _ in range(CREATION_TRIES):
            with suppress(Outage):
                await self.topics([name])
                await self.offsets([Partition(name, 0)], LATEST)
                return
            await asyncio.sleep(0.05)
        raise Outage(f"Kafka at {self.server}: the new topic {name} has no leader yet")

    async def _controller(self) -> int:
        return int((await self.ask(None, TopicsRequest([]))).controller_id)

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
            request = OffsetRequest(CONSUMER, int(committed), by_topic(dict.fromkeys(led, (when,))))
            for topic, answers in (await self.ask(leader, request)).topics:
                for number, error, _, offset, *_ in answers:
                    self.check(error, Partition(topic, number))
                    found[Partition(topic, number)] = offset
        return found

    async def offsets_since(
        self, partitions: Collection[Partition], time: datetime
    ) -> dict[Partition, int]:
        ends = await self.offsets(partitions, LATEST)
        found = await self.offsets(partitions, max(0, round(time.timestamp() * 1000)))
        return {each: ends[each] if found[each] < 0 else found[each] for each in partitions}

    async def fetch(
        self, leader: int, offsets: Mapping[Partition, int], each_bytes: int, committed: bool = True
    ) -> list[Fetched]:
        """The partitions named first are served first.

        Only the first gets a batch that is larger than `each_bytes`.
        """
        wanted = [
            (topic, [(number, offset, each_bytes)]) for (topic, number), offset in offsets.items()
        ]
        request = FetchRequest(FETCH_WAIT_MS, 1, FETCH_BYTES, int(committed), wanted)
        response = await self.ask(leader, request, ConnectionGroup.DEFAULT)
        self.check(response.error_code, "fetch")
        fetched = []
        for topic, answers in response.topics:
            for number, error, _, stable, _, aborted, *_, data in answers:
                self.check(error, Partition(topic, number))
                fetched.append(
                    Fetched(Partition(topic, number), stable, aborted or [], data or b"")
                )
        return fetched

    async def coordinator(self, name: str, kind: int = CoordinationType.GROUP) -> int:
        look_up = partial(self._client.coordinator_lookup, kind, name)
        with as_outage(self.server):
            for _ in range(COORDINATOR_TRIES):  # a new cluster chooses one when first asked
                with suppress(errors.GroupCoordinatorNotAvailableError):
                    return int(await look_up())
                await asyncio.sleep(0.2)
            return int(await look_up())

    async def group_offsets(self, group: str) -> dict[Partition, int]:
        response = await self.ask(await self.coordinator(group), OffsetFetchRequest(group, None))
        self.check(response.error_code, f"the group {group}")
        return {
            Partition(topic, number): offset
            for topic, answers in response.topics
            for number, offset, *_ in answers
            if offset >= 0
        }

    async def commit_offsets(self, group: str, offsets: Mapping[Partition, int]) -> None:
        """From outside the group, which Kafka allows while it has no members."""
        topics = by_topic({partition: (offset, "") for partition, offset in offsets.items()})
        response = await self.ask(
            await self.coordinator(group), OffsetCommitRequest(group, -1, "", -1, topics)
        )
        for _, answers in response.topics:
            for _, error in answers:
                self.check(error, f"the group {group}")
