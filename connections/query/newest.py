"""ListOffsets version 7, the first that finds a partition's highest time. aiokafka stops short."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import CompactArray, CompactString, Int8, Int16, Int32, Int64, Schema

from ...config.errors import Halt, Outage
from ..kafka.cluster import CONSUMER, Cluster, Partition, by_topic

LIST_OFFSETS = 2
MAX_TIMESTAMP = -3
ANY_EPOCH = -1


def _fields(**fields: Any) -> Any:
    return Schema(*fields.items(), tagged_fields=())


def _topics(**of_partition: Any) -> Any:
    partitions = CompactArray(_fields(number=Int32, **of_partition))
    return CompactArray(_fields(name=CompactString("utf-8"), partitions=partitions))


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = LIST_OFFSETS, 7
    SCHEMA = _fields(
        throttle_time_ms=Int32, topics=_topics(error=Int16, time=Int64, offset=Int64, epoch=Int32)
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = LIST_OFFSETS, 7
    RESPONSE_TYPE = _Response
    SCHEMA = _fields(replica=Int32, isolation=Int8, topics=_topics(epoch=Int32, time=Int64))


class _NewestRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = LIST_OFFSETS

    def __init__(self, partitions: Collection[Partition]) -> None:
        self._partitions = partitions

    def build(self, struct: type[_Request]) -> _Request:
        asked = dict.fromkeys(self._partitions, (ANY_EPOCH, MAX_TIMESTAMP))
        return struct(CONSUMER, 0, by_topic(asked))


async def newest_times(cluster: Cluster, partitions: Collection[Partition]) -> dict[Partition, int]:
    """In milliseconds, of those whose leaders can tell. None can before Kafka 3.0."""
    found = {}
    for leader, led in cluster.by_leader(partitions).items():
        with suppress(Halt, Outage):
            for topic, answers, *_ in (await cluster.ask(leader, _NewestRequest(led))).topics:
                for number, error, time, *_ in answers:
                    if not error and time >= 0:
                        found[Partition(topic, number)] = time
    return found
