"""Those who wait for the ends of runs."""

import asyncio
from collections.abc import Iterable
from itertools import chain

from ...config.errors import Failure

STOPPING = "Headrace is stopping"


class Endings:
    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Future[None]]] = {}
        self._stopped = False

    @property
    def awaited(self) -> list[str]:
        return [*self._waiting]

    async def wait(self, id: str) -> None:
        if self._stopped:
            raise Failure(STOPPING)
        future = asyncio.get_running_loop().create_future()
        (waiting := self._waiting.setdefault(id, set())).add(future)
        try:
            await future
        finally:  # a caller may give up on a run that stays paused for weeks
            waiting.remove(future)
            if not waiting and self._waiting.get(id) is waiting:
                del self._waiting[id]

    def announce(self, ids: Iterable[str]) -> None:
        for future in chain.from_iterable(self._waiting.pop(id, ()) for id in ids):
            if not future.done():
                future.set_result(None)

    def stop(self) -> None:
        self._stopped = True
        for future in chain.from_iterable(self._waiting.values()):
            if not future.done():
                future.set_exception(Failure(STOPPING))
