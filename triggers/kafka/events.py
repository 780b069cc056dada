"""Kafka's records as the events of a flow of tasks: a run for each."""

from collections.abc import AsyncIterator, Collection, Iterator
from itertools import pairwise

from ...config.expressions import from_json, to_json
from ...connections.kafka.cluster import Fetched
from ...connections.kafka.records import unpack
from ...connections.kafka.serdes import read_record
from ...engine.contracts import Occasion
from ...engine.messages import Label, Messages, Position
from ...formats.json import JsonDecoder

RUNS_AT_ONCE = 500
"""A full queue of runs holds the reader back between these lots."""


async def events_of(
    stream: str, fetched: Fetched, start: int, stop: float, labels: Collection[Label]
) -> AsyncIterator[Messages]:
    for part in unpack(fetched, start, stop, keep_records=True):
        records = [(*fetched.partition, each) for each in part.records]
        edges = [start, *part.offsets[RUNS_AT_ONCE::RUNS_AT_ONCE], part.end]
        span, start = (Position(start), Position(part.end)), part.end
        whole = Messages(stream, *span, JsonDecoder(), records, part.offsets, part.nbytes, "")
        for low, high in pairwise(edges):
            yield whole.between(Position(low), Position(high))


def occasions_in(messages: Messages, key: str, value: str) -> Iterator[Occasion]:
    for topic, partition, record in messages.records:
        fields, refusal = read_record(topic, partition, record, key, value)
        # Through JSON, so that conditions see what the stored run will.
        yield Occasion(from_json(to_json(fields)), refusal=refusal)
