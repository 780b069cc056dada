"""Async work for code that is not async, or whose thread has a loop already."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, suppress
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

from ..config.errors import HeadraceError

T = TypeVar("T")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Closing it, or Ctrl-C, cancels the work and waits for it to clean up."""
    handed: SimpleQueue[list[T]] = SimpleQueue()
    taken = asyncio.Semaphore(0)

    async def produce() -> None:
        async with aclosing(items):
            async for item in items:
                handed.put([item])
                await taken.acquire()

    def work() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            handed.put([])

    loop = asyncio.new_event_loop()
    task = loop.create_task(produce())
    thread = Thread(target=work, daemon=True)
    thread.start()
    try:
        while found := handed.get():
            yield found.pop()
            loop.call_soon_threadsafe(taken.release)
    finally:
        with suppress(RuntimeError):  # it has ended
            loop.call_soon_threadsafe(task.cancel)
        thread.join()
    if isinstance(error := task.exception(), HeadraceError):  # its message says it all
        raise error.with_traceback(None) from None
    task.result()


def wait(work: Callable[[], Awaitable[T]]) -> T:
    async def once() -> AsyncGenerator[T, None]:
        yield await work()

    (result,) = iterate(once())
    return result
