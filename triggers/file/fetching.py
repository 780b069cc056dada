"""Having the next files at hand by the time that the last are loaded."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack

from .folder import Folder, Found, Lot


async def each_lot(
    folder: Folder, files: Sequence[Found], take: Callable[[Sequence[Found], Lot], Awaitable[None]]
) -> None:
    """In order. No more than two lots are held at once."""
    held = [AsyncExitStack(), AsyncExitStack()]

    async def fetch(number: int) -> Lot | None:
        await (stack := held[number % 2]).aclose()
        return (
            await stack.enter_async_context(folder.fetch(lots[number])) if lots[number:] else None
        )

    lots = folder.lots(files)
    async with held[0], held[1]:
        fetching = asyncio.create_task(fetch(0))
        try:
            for number, some in enumerate(lots):
                lot = await fetching
                assert lot
                fetching = asyncio.create_task(fetch(number + 1))
                await take(some, lot)
        finally:
            fetching.cancel()
            await asyncio.gather(fetching, return_exceptions=True)
