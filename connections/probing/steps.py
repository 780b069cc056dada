"""The record of one probe."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import Literal, NamedTuple

from ...config.errors import HeadraceError
from ...config.secrets import presentable

StepName = Literal[
    "settings", "secrets", "name look-up", "TCP", "TLS", "host key", "login", "permission", "open"
]
SILENCE: dict[StepName, str] = {
    "name look-up": "Check this machine's name servers.",
    "TCP": "A firewall may be dropping the packets, or the host is down.",
    "TLS": "Check that the port is the right one, and that it speaks TLS.",
    "login": "Check that the port belongs to this kind of server, and whether it expects TLS.",
    "open": "Another process probably has the file open. Close it there.",
}
"""The likely cure when a step gets no answer."""


class Step(NamedTuple):
    name: StepName
    part: str
    """What it is about, where a connection has several: an address, a broker or the registry."""
    passed: bool
    detail: str
    cure: str = ""


class Failed(Exception):
    """Raised inside a step. A client may do several at once, so it says which one failed."""

    def __init__(self, step: StepName, cause: str, cure: str = "") -> None:
        super().__init__(cause)
        self.step, self.cause, self.cure = step, cause, cure


class _Ended(Exception):
    """A failure is on record, and the steps after it cannot be tried."""


class Trail:
    def __init__(self, seconds: float, part: str = "") -> None:
        self.seconds, self.part = seconds, part
        self.steps: list[Step] = []

    @property
    def has_failed(self) -> bool:
        return not all(step.passed for step in self.steps)

    def passed(self, name: StepName, detail: str) -> None:
        self._add(name, True, detail, "")

    def _add(self, name: StepName, passed: bool, detail: str, cure: str) -> None:
        part, detail, cure = map(presentable, (self.part, detail, cure))
        self.steps.append(Step(name, part, passed, detail, cure))

    @asynccontextmanager
    async def step(self, name: StepName, turns: int = 1) -> AsyncIterator[None]:
        """Record a failure, and end the trail. `turns` is how often a client may have to wait."""
        try:
            async with asyncio.timeout(self.seconds * turns):
                yield
            return
        except Failed as failed:
            self._add(failed.step, False, failed.cause, failed.cure)
        except TimeoutError:
            self._add(
                name, False, f"no answer in {self.seconds * turns:g} s", SILENCE.get(name, "")
            )
        except HeadraceError as error:
            self._add(name, False, str(error), "")
        except Exception as error:  # a driver that meets another protocol may raise anything
            self._add(name, False, f"{type(error).__name__}: {error}", SILENCE.get(name, ""))
        raise _Ended

    def ending_at_failure(self) -> AbstractContextManager[None]:
        return suppress(_Ended)

    async def branch(
        self, parts: Iterable[tuple[str, Callable[["Trail"], Awaitable[object]]]]
    ) -> list["Trail"]:
        """Follow a trail for each part at once, and add their steps in order."""

        async def follow(part: str, work: Callable[[Trail], Awaitable[object]]) -> Trail:
            trail = Trail(self.seconds, part or self.part)
            with trail.ending_at_failure():
                await work(trail)
            return trail

        trails = await asyncio.gather(*(follow(*each) for each in parts))
        self.steps += [step for trail in trails for step in trail.steps]
        return trails


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
