"""Starting queued runs, and going on with those that a crash or a stop has left.

One process at a time executes a flow's runs: the one that holds its lock. Any process may queue a
run or signal one. So a flow's free slots are counted from its live runs, and none can leak.
A command leaves a flow to the service as soon as it can.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from ...config.errors import Failure, HeadraceError, Invalid, Outage
from ...config.flow import Concurrency
from ...config.settings import Settings
from ...state import queue, retention, revisions, runs
from ...state.files import Files
from ...state.inbox import Idempotency
from ...state.journal import RETRY_SECONDS, Journal
from ...state.queue import KILL
from ...state.records import Run, State
from ...state.runs import NewRun, Receipt, Row
from ...state.store import Store
from .. import metrics
from ..contracts import Owner
from ..threads import in_thread
from .graph import Graph
from .share import MOST_ACTIVE, Share, places
from .variables import of_flow
from .walk import Walk

T = TypeVar("T")

POLL_SECONDS = 0.2
"""How soon what another process has stored is noticed."""
COUNT_SECONDS = 1
STOPPING = "Headrace is stopping"
BREATH_SECONDS = 0.002

log = logging.getLogger("headrace")


class Flows(Protocol):
    """The project's flows. The two methods that give a graph block, and raise `Invalid`."""

    @property
    def root(self) -> Path: ...

    @property
    def settings(self) -> Settings: ...

    def current(self, name: str) -> Graph: ...

    def parse(self, file: str, source: str) -> Graph: ...

    def is_loaded(self, name: str) -> bool: ...

    def is_disabled(self, name: str) -> bool: ...

    def owners(self) -> Collection[Owner]:
        """Every sink that may rightly hold positions. It blocks."""


def lock_name(flow: str) -> str:
    return f"{flow}~runs"


def _request_name(flow: str) -> str:
    """The service holds this lock while it waits for the flow's own."""
    return f"{flow}~wanted"


class Executor:
    def __init__(self, flows: Flows, store: Store, serving: bool) -> None:
        """Unless it is `serving`, it executes only the flows that it is asked to."""
        self.flows, self.store, self._serving = flows, store, serving
        self.journal, self.files = Journal(store), Files(store.folder)
        self._wanted: dict[str, float] = {}
        """By flow: when it was last asked for. 0 for one in which runs are only to be killed."""
        self._closing = False
        """It starts no run that is newer than that."""
        self._shares: dict[str, Share] = {}
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._loading = asyncio.Lock()
        self._concurrency: dict[str, Concurrency | None] = {}
        self._variables: WeakKeyDictionary[Graph, dict[str, Any]] = WeakKeyDictionary()
        self._walks: dict[Walk, asyncio.Task[None]] = {}
        self._watchers: dict[str, set[asyncio.Future[None]]] = {}
        self._wake, self._settled = asyncio.Event(), asyncio.Event()
        self._draining = self._stopped = False
        self._breathed = self._counted = 0.0

    # Revisions

    async def register(self, graph: Graph) -> None:
        """Store a flow's text as a revision, and take it for the flow's current one."""
        name = graph.flow.name
        if not graph.revision:
            graph.revision = await self.store.write(
                lambda database: revisions.register(database, name, graph.file, graph.source)
            )
        self._graphs[name, graph.revision] = graph
        self._concurrency[name] = graph.flow.concurrency

    async def current(self, flow: str) -> Graph:
        graph = await in_thread(self.flows.current, flow)
        await self.register(graph)
        return graph

    async def graph_of(self, flow: str, revision: int) -> Graph:
        if (flow, revision) not in self._graphs:
            async with self._loading:
                if (flow, revision) not in self._graphs:
                    stored = await self.store.read(lambda db: revisions.find(db, flow, revision))
                    graph = await in_thread(self.flows.parse, *stored)
                    graph.revision, self._graphs[flow, revision] = revision, graph
        return self._graphs[flow, revision]

    def forget_revisions(self) -> None:
        """The settings have changed, and with them perhaps the connections."""
        self._graphs.clear()

    def variables_of(self, graph: Graph) -> dict[str, Any]:
        if graph not in self._variables:
            self._variables[graph] = of_flow(
                graph.flow, graph.revision, self.flows.root, self.store
            )
        return self._variables[graph]

    # Asking for runs

    def take(self, flow: str) -> None:
        """Execute what this flow has queued, whenever no other process does."""
        self._wanted[flow] = time.time()
        self._settled.clear()
        self._wake.set()

    async def start(self, run: Run, key: Idempotency | None = None) -> Receipt:
        """Returns once the run is on disk."""
        receipt = await self.journal.create(NewRun.of(run, key))
        self.take(run.flow)
        return receipt

    async def kill(self, id: str) -> None:
        await self.store.write(partial(queue.kill, id=id))
        self._wake.set()

    async def is_deadlocked(self, id: str, flow: str) -> bool:
        """Whether a queued run can never start."""
        share = self._shares.get(flow)
        if share and len(share.live) < places(self._concurrency.get(flow)):
            return False
        limits = {name: places(rule) for name, rule in self._concurrency.items()}
        return await self.store.read(
            lambda db: queue.is_deadlocked(db, id, lambda name: limits.get(name, MOST_ACTIVE))
        )

    async def ended(self, id: str, reveal: bool = False) -> Run:
        """Wait for a run's end, in whichever process it runs."""
        future = asyncio.get_running_loop().create_future()
        if self._stopped:
            raise Failure(STOPPING)
        (watchers := self._watchers.setdefault(id, set())).add(future)
        self._wake.set()
        try:
            await future
        finally:  # a caller may give up on a run that stays paused for weeks
            watchers.remove(future)
            if not watchers and self._watchers.get(id) is watchers:
                del self._watchers[id]
        if run := await self.patiently(
            lambda: self.store.read(lambda db: runs.find(db, id, reveal))
        ):
            return run
        raise Failure(f"the run {id} is no longer kept")

    # For walks

    async def patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        """While the state cannot be used, a run waits and does not fail."""
        while True:
            with suppress(Outage):
                return await work()
            await asyncio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def worker(self, flow: str) -> AsyncIterator[None]:
        async with (share := self._shares[flow]).workers:
            if self._draining:
                await asyncio.Future()
            share.working += 1
            try:
                yield
            finally:
                share.working -= 1

    async def breathe(self) -> None:
        """Between tasks, so that instant ones neither hold up the streams nor outrun the disk."""
        if self.journal.full:
            await self.journal.durable()
        if time.monotonic() - self._breathed > BREATH_SECONDS:
            await asyncio.sleep(0)
            self._breathed = time.monotonic()

    # The loop

    async def run(self) -> None:
        """Until it is cancelled. `drain` follows."""
        problem = None
        while True:
            self._wake.clear()
            try:
                await self._dispatch()
                problem = None
            except HeadraceError as error:
                if problem != (problem := str(error)):
                    log.error("no run can start: %s", problem)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake.wait()

    async def prune(self, seconds: float = math.inf) -> None:
        """What it has not come to after that long is left for the next time."""
        settings, deadline = self.flows.settings, time.monotonic() + seconds
        task = asyncio.current_task()
        assert task

        def goes_on() -> bool:
            return time.monotonic() < deadline and not task.cancelling()

        keep = settings.keep_runs_for, settings.keep_runs
        await in_thread(retention.prune, self.store, *keep, goes_on)

    async def settled(self) -> None:
        """Until all that was asked of it has ended, or is paused, or waits behind what is."""
        self._closing = not self._serving
        self._settled.clear()
        self._wake.set()
        await self._settled.wait()

    @property
    def live_runs(self) -> int:
        return sum(not walk.ending for walk in self._walks)

    async def drain(self, seconds: float) -> None:
        """Let the tasks that are working finish. The next start goes on from there."""
        self._draining, deadline = True, time.monotonic() + seconds
        while any(each.working for each in self._shares.values()) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self._abandon([*self._walks])
        self._stopped = True
        for future in chain.from_iterable(self._watchers.values()):
            if not future.done():
                future.set_exception(Failure(STOPPING))
        stored = self.journal.durable()
        while not (stored.done() or self.journal.problem):
            await asyncio.wait([stored], timeout=POLL_SECONDS)

    async def _abandon(self, walks: Collection[Walk]) -> None:
        for walk in walks:
            walk.abandoned = True
            self._walks[walk].cancel()
        await asyncio.gather(*(self._walks[each] for each in walks), return_exceptions=True)
        for walk in walks:  # one that had not begun has not removed itself
            self._walks.pop(walk, None)

    async def _dispatch(self) -> None:
        await self._hand_over()
        await self._take_shares()
        rooms = {
            flow: (*room, self._wanted[flow] if self._closing else math.inf)
            for flow, share in self._shares.items()
            if share.resumed and not self.flows.is_disabled(flow)
            if (room := share.room(self._concurrency.get(flow))).most > 0
        }
        watched = [*self._watchers]

        def look(database: Connection) -> tuple[list[str], list[Row], list[queue.Signal], set[str]]:
            busy = queue.busy_flows(database)
            due = [flow for flow in busy if flow in rooms]
            rows = [row for flow in due for row in queue.next_in_line(database, flow, *rooms[flow])]
            going = queue.still_going(database, watched) if watched else set()
            return busy, rows, queue.signals(database), going

        busy, rows, signals, going = await self.store.read(look)
        for walk in map(self._launch, rows):
            self._shares[walk.run.flow].admit(walk, self._concurrency.get(walk.run.flow))
        await self._deliver([each for each in signals if each.flow in self._shares])
        for id in set(watched) - going:
            for future in self._watchers.pop(id, ()):
                if not future.done():
                    future.set_result(None)
        self._want_more(busy, signals)
        if not self._wake.is_set():  # or something has been asked for since it looked
            self._release_shares(busy)
            if all(walk.run.state is State.PAUSED for walk in self._walks):
                self._settled.set()
        if self._serving and time.monotonic() - self._counted > COUNT_SECONDS:
            await self._count(busy)

    def _want_more(self, busy: list[str], signals: list[queue.Signal]) -> None:
        if self._serving:
            for flow in (each for each in busy if not self._wanted.get(each)):
                self.take(flow)  # its file may be gone, but its runs have their revisions
        for flow in {each.flow for each in signals if each.address == KILL}.difference(
            self._wanted
        ):
            self._wanted[flow] = 0
            self._wake.set()

    def _defers(self, flow: str) -> bool:
        return not self._serving and self.store.is_locked_elsewhere(_request_name(flow))

    async def _hand_over(self) -> None:
        """Or a command that is left open would execute the service's runs for ever, with its own
        environment, and take them down with its terminal."""
        for flow, share in [*self._shares.items()]:
            if not share.working and self._defers(flow):
                await self._abandon([*share.live.values()])
                await self.journal.durable()
                self.store.unlock(lock_name(flow))
                del self._shares[flow]

    async def _take_shares(self) -> None:
        for flow in self._wanted.keys() - self._shares.keys():
            if not self._defers(flow) and self.store.lock(lock_name(flow)):
                self._shares[flow] = Share(asyncio.Semaphore(self.flows.settings.workers))
                self.store.unlock(_request_name(flow))
            elif self._serving and self.flows.is_loaded(flow):
                self.store.lock(_request_name(flow))
        for flow, share in self._shares.items():
            if self._wanted[flow] and not share.resumed:
                await self._find_limit(flow)
                signals = await self.store.read(queue.signals)
                known = {walk.run.number for walk in share.live.values()}
                for row in await self.store.read(partial(queue.started, flow=flow)):
                    if row[0] not in known:
                        self._launch(row)
                await self._deliver([each for each in signals if each.run in share.live])
                share.resumed = True

    async def _find_limit(self, flow: str) -> None:
        """If its file is gone or invalid, the limit is still that of its latest run."""
        if flow not in self._concurrency:
            with suppress(Invalid):
                await self.current(flow)
                return
            if revision := await self.store.read(partial(revisions.last_used, flow=flow)):
                with suppress(Invalid):
                    self._concurrency[flow] = (await self.graph_of(flow, revision)).flow.concurrency

    def _release_shares(self, busy: list[str]) -> None:
        for flow in self._wanted.keys() - set(busy):
            share = self._shares.get(flow)
            if not ((share and share.live) or (self._serving and self.flows.is_loaded(flow))):
                self.store.unlock(lock_name(flow))
                self.store.unlock(_request_name(flow))
                self._shares.pop(flow, None)
                del self._wanted[flow]

    async def _count(self, busy: list[str]) -> None:
        self._counted = time.monotonic()
        queued = await self.store.read(lambda db: {each: queue.length(db, each) for each in busy})
        for flow, share in self._shares.items():
            if self.flows.is_loaded(flow):
                metrics.ACTIVE_RUNS.labels(flow).set(len(share.live))
                metrics.QUEUED_RUNS.labels(flow).set(queued.get(flow, 0))

    async def _deliver(self, signals: Collection[queue.Signal]) -> None:
        def is_live(signal: queue.Signal) -> bool:
            return signal.run in self._shares[signal.flow].live

        if queued := [each.run for each in signals if each.address == KILL and not is_live(each)]:
            for row in await self.store.read(lambda database: queue.unfinished(database, queued)):
                self._launch(row)
        for signal in filter(is_live, signals):
            self._shares[signal.flow].live[signal.run].deliver(signal.address, signal.payload)

    def _launch(self, row: Row) -> Walk:
        try:
            walk = Walk(self, runs.decode(row, reveal=True))
        except Failure as error:  # a secret that it holds is not set; once it is, restart the run
            walk = Walk(self, runs.decode(row))
            walk.end_as(State.FAILED, str(error))
        self._shares[walk.run.flow].live[walk.run.id] = walk
        self._walks[walk] = asyncio.create_task(self._follow(walk))
        return walk

    async def _follow(self, walk: Walk) -> None:
        run = walk.run
        try:
            await walk.go()
        finally:
            del self._shares[run.flow].live[run.id], self._walks[walk]
            self._wake.set()
        if run.state is State.FAILED and self._serving:
            log.warning("the run %s failed: %s", run.id, run.error, extra={"flow": run.flow})
