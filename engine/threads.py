"""Running blocking work off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
MOST_IDLE = 16

# There is no limit, so that flows that block cannot starve the others. The thread that finished
# last is used first: one large pool would spread the work, and each thread keeps its own heap.
_idle: list[ThreadPoolExecutor] = []


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Cancellation waits for the work, so that nothing is closed while a thread still uses it."""
    thread = _idle.pop() if _idle else ThreadPoolExecutor(1, thread_name_prefix="work")
    try:
        return await to_the_end(asyncio.wrap_future(thread.submit(work, *args, **kwargs)))
    finally:
        if len(_idle) < MOST_IDLE:
            _idle.append(thread)
        else:
            thread.shutdown(wait=False)


async def to_the_end(future: asyncio.Future[T]) -> T:
    """Await it, and put off our own cancellation until it is done."""
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.cancelled():
            future.exception()
        raise


async def iterate_in_thread(items: Iterator[T]) -> AsyncIterator[T]:
    while (item := await in_thread(next, items, None)) is not None:
        yield item


async def interruptible(work: Coroutine[None, None, T], interrupt: Callable[[], None]) -> T:
    """For work in a thread that can be told to stop. It is told until it does."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        while not task.done():
            interrupt()
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task], timeout=0.05)
        if not task.cancelled():
            task.exception()
        raise
