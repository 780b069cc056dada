"""From sending an event to its row being visible, at a steady rate. Each gives p99 in ms."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from statistics import quantiles

import aiohttp
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from . import GIVE_UP_SECONDS
from .arena import Arena, WrongOutput
from .datasets import ORDER, Dataset
from .hooks import HOOK, serving

RATE = 1000
EVENTS = 8000
WARM_UP = 1000
WATCH_SECONDS = 0.002
EVENT = (
    '{"order_id":%d,"customer_name":"Ada Customer","customer_email":"ada@example.com",'
    '"product_id":7,"price":166.89,"quantity":3,"total":500.67}'
)


def _p99(seconds: list[float]) -> float:
    return quantiles(seconds[WARM_UP:], n=100)[-1] * 1000


def bare_commit(arena: Arena) -> float:
    arena.reset(Dataset(ORDER, 0))
    taken = []
    for n in range(EVENTS // 2):
        started = time.monotonic()
        arena.sql(
            f"INSERT INTO t VALUES ({n}, 'Ada Customer', 'ada@example.com', 7, 166.89, 3, 500.67)"
        )
        taken.append(time.monotonic() - started)
    return _p99(taken)


def _watch(arena: Arena) -> dict[int, float]:
    """When each row was first seen. Polling adds up to two milliseconds."""
    seen: dict[int, float] = {}
    lowest, deadline = 0, time.monotonic() + 60
    while len(seen) < EVENTS:
        found = arena.sql(f"SELECT order_id FROM t WHERE order_id >= {lowest}")
        if (now := time.monotonic()) > deadline:
            raise WrongOutput(f"only {len(seen)} of {EVENTS} rows came")
        for (number,) in found:
            seen.setdefault(number, now)
        while lowest in seen:
            lowest += 1
        time.sleep(WATCH_SECONDS)
    return seen


async def _measure(arena: Arena, send: Callable[[bytes], Awaitable[object]]) -> float:
    await send((EVENT % -1).encode())
    while not arena.sql("SELECT 1 FROM t"):
        await asyncio.sleep(0.05)
    watching = asyncio.create_task(asyncio.to_thread(_watch, arena))
    due = [time.monotonic() + n / RATE for n in range(EVENTS)]
    async with asyncio.TaskGroup() as sending:
        for n in range(EVENTS):
            await asyncio.sleep(due[n] - time.monotonic())
            sending.create_task(send((EVENT % n).encode()))
    seen = await watching
    return _p99([seen[n] - due[n] for n in range(EVENTS)])


def by_kafka(arena: Arena) -> float:
    async def main() -> float:
        topic = f"bench_latency_{secrets.token_hex(4)}"
        async with AsyncExitStack() as stack:
            admin = AIOKafkaAdminClient(bootstrap_servers=arena.broker)
            await admin.start()
            stack.push_async_callback(admin.close)
            await admin.create_topics([NewTopic(topic, 4, 1)])
            stack.push_async_callback(admin.delete_topics, [topic])
            producer = await stack.enter_async_context(
                AIOKafkaProducer(bootstrap_servers=arena.broker)
            )
            arena.flow(arena.trigger(topic), arena.sink())
            stack.enter_context(serving(arena))
            return await _measure(arena, lambda event: producer.send(topic, event))

    arena.reset(Dataset(ORDER, 0))
    return asyncio.run(asyncio.wait_for(main(), GIVE_UP_SECONDS))


def by_webhook(arena: Arena) -> float:
    async def main(url: str) -> float:
        headers = {"Authorization": "Bearer bench", "Content-Type": "application/json"}
        async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:

            async def send(event: bytes) -> None:
                async with session.post("/hooks/bench", data=event) as response:
                    await response.read()

            return await _measure(arena, send)

    arena.reset(Dataset(ORDER, 0))
    arena.flow(HOOK, arena.sink())
    with serving(arena) as (_, url):
        return asyncio.run(asyncio.wait_for(main(url), GIVE_UP_SECONDS))
