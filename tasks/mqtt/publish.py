"""Sending a task's messages."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import islice

from ...config.errors import Failure
from ...config.inputs import FILE_SCHEME
from ...connections.kafka.serdes import serialize
from ...connections.mqtt.client import Client
from ...engine.runs.effects import taking_turns
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from ...formats.task_rows import rows_from
from ...state import mqtt
from . import Publish

AT_ONCE = 100


async def publish(task: Publish, job: Job) -> int:
    id, payloads, count = await _client_id(task, job), _payloads(task, job), 0
    async with (
        taking_turns(job, [task.session_name(id)]),
        Client(task, id).connected() as client,
    ):
        while some := await in_thread(list, islice(payloads, min(AT_ONCE, client.send_window))):
            await client.answer(_send(task, client, some))
            if client.refusal:
                raise Failure(f"the broker refused a message on {task.topic}: {client.refusal}")
            count += len(some)
        await client.round_trip()
        client.check()
    return count


async def _send(task: Publish, client: Client, payloads: list[bytes]) -> None:
    await asyncio.gather(
        *(client.publish(task.topic, each, task.qos, task.retain) for each in payloads)
    )


async def _client_id(task: Publish, job: Job) -> str:
    """Never that of a subscriber, whose session and waiting messages the broker would discard."""
    if id := task.client_id:
        name = task.session_name(id)
        if not await job.store.read(lambda database: mqtt.load(database, name)):
            return id
    return f"{id or 'headrace'}-{secrets.token_hex(6)}"


def _payloads(task: Publish, job: Job) -> Iterator[bytes]:
    source, serde = task.source, "BINARY" if task.serde_type == "BYTES" else task.serde_type
    if serde == "STRING" and isinstance(source, str) and not source.startswith(FILE_SCHEME):
        source = [source]
    for number, row in enumerate(rows_from(source, job), 1):
        try:
            yield serialize(serde, row) or b""
        except ValueError as error:
            cause = f"cannot be written as {task.serde_type}: {error}"
            raise Failure(f"from: record {number} {cause}") from None
