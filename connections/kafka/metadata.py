"""Metadata version 10, the first that gives topic ids. aiokafka stops short of it."""

from io import BytesIO

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, Int16, Int32

from .flexible import TEXT, struct_of

METADATA = 3
NO_ID = bytes(16)


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = METADATA, 10
    SCHEMA = struct_of(
        throttle_time_ms=Int32,
        brokers=CompactArray(struct_of(node=Int32, host=TEXT, port=Int32, rack=TEXT)),
        cluster_id=TEXT,
        controller_id=Int32,
        topics=CompactArray(
            struct_of(
                error=Int16,
                name=TEXT,
                id=_Uuid,
                internal=Boolean,
                partitions=CompactArray(
                    struct_of(
                        error=Int16,
                        partition=Int32,
                        leader=Int32,
                        leader_epoch=Int32,
                        replicas=CompactArray(Int32),
                        in_sync=CompactArray(Int32),
                        offline=CompactArray(Int32),
                    )
                ),
                topic_operations=Int32,
            )
        ),
        cluster_operations=Int32,
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = METADATA, 10
    RESPONSE_TYPE = _Response
    SCHEMA = struct_of(
        topics=CompactArray(struct_of(id=_Uuid, name=TEXT)),
        allow_auto_topic_creation=Boolean,
        include_cluster_operations=Boolean,
        include_topic_operations=Boolean,
    )


class TopicsRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = METADATA

    def __init__(self, names: list[str] | None) -> None:
        self._names = names

    def build(self, struct: type[_Request]) -> _Request:
        topics = None if self._names is None else [(NO_ID, name) for name in self._names]
        return struct(topics, False, False, False)
