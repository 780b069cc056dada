"""Letting the steps of a read work at the same time."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TypeVar

from ...engine.threads import to_the_end

T = TypeVar("T")


async def ahead(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """The same items. Each is made while the one before it is in use."""

    async def following() -> T | None:
        return await anext(items, None)

    async with aclosing(items):
        task = asyncio.create_task(following())
        try:
            while (item := await task) is not None:
                task = asyncio.create_task(following())
                yield item
        finally:
            task.cancel()
            with suppress(Exception):  # nobody asked for that item
                await to_the_end(asyncio.gather(task, return_exceptions=True))
