"""Starting queued runs, and going on with those that a crash or a stop has left.

One process at a time executes a flow's runs: the one that holds its lock. Any process may queue a
run or signal one. So a flow's free slots are counted from its live runs, and none can leak.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from ...config.errors import Failure, HeadraceError
from ...config.flow import Concurrency
from ...config.settings import Settings
from ...state import queue, retention, revisions, runs
from ...state.files import Files
from ...state.inbox import Idempotency
from ...state.journal import Journal
from ...state.queue import KILL
from ...state.records import Run, State
from ...state.runs import NewRun, Receipt, Row
from ...state.store import Store
from .. import metrics
from ..threads import in_thread
from .graph import Graph
from .variables import of_flow
from .walk import Walk

POLL_SECONDS = 0.2
"""How soon what another process has stored is noticed."""
MOST_ACTIVE = 1000
"""Runs of one flow in memory, apart from paused ones."""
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

    def is_disabled(self, name: str) -> bool: ...


@dataclass
class Share:
    """A flow whose runs this process executes."""

    workers: asyncio.Semaphore
    live: dict[str, Walk] = field(default_factory=dict)
    resumed: bool = False


class Room(NamedTuple):
    """What may be started in a flow."""

    live: list[int]
    busy_lanes: set[str]
    most: int
    created_by: float


class Executor:
    def __init__(self, flows: Flows, store: Store, serving: bool) -> None:
        """Unless it is `serving`, it executes only what it is asked to, and what is ahead of it."""
        self.flows, self.store, self._serving = flows, store, serving
        self.journal, self.files = Journal(store), Files(store.folder)
        self._wanted: dict[str, float] = {}
        """By flow: it starts the runs that were created by this time."""
        self._shares: dict[str, Share] = {}
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._loading = asyncio.Lock()
        self._concurrency: dict[str, Concurrency | None] = {}
        self._variables: WeakKeyDictionary[Graph, dict[str, Any]] = WeakKeyDictionary()
        self._walks: dict[Walk, asyncio.Task[None]] = {}
        self._watchers: dict[str, list[asyncio.Future[None]]] = {}
        self._wake, self._settled = asyncio.Event(), asyncio.Event()
        self._working, self._draining, self._breathed = 0, False, 0.0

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
        self._wanted[flow] = math.inf if self._serving else time.time()
        self._settled.clear()
        self._wake.set()

    async def start(self, run: Run, key: Idempotency | None = None) -> Receipt:
        """Returns once the run is on disk."""
        receipt = await self.journal.create(NewRun.of(run, key))
        self.take(run.flow)
        return receipt

    async def kill(self, id: str) -> None:
        for flow in await self.store.write(lambda database: queue.kill(database, id)):
            self.take(flow)

    async def ended(self, id: str, reveal: bool = False) -> Run:
        """Wait for a run's end, in whichever process it runs."""
        future = asyncio.get_running_loop().create_future()
        self._watchers.setdefault(id, []).append(future)
        self._wake.set()
        await future
        if run := await self.store.read(lambda database: runs.find(database, id, reveal)):
            return run
        raise Failure(f"the run {id} is no longer kept")

    # For walks

    @asynccontextmanager
    async def worker(self, flow: str) -> AsyncIterator[None]:
        async with self._shares[flow].workers:
            if self._draining:
                await asyncio.Future()
            self._working += 1
            try:
                yield
            finally:
                self._working -= 1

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

    async def prune(self) -> None:
        settings = self.flows.settings
        deleted = await retention.prune(self.store, settings.keep_runs_for, settings.keep_runs)
        await in_thread(retention.sweep, self.store, deleted)

    async def settled(self) -> None:
        """Until all that was asked of it has ended, or is paused, or waits behind what is."""
        self._settled.clear()
        self._wake.set()
        await self._settled.wait()

    async def drain(self, seconds: float) -> None:
        """Let the tasks that are working finish. The next start goes on from there."""
        self._draining, deadline = True, time.monotonic() + seconds
        while self._working and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        tasks = [*self._walks.values()]
        for walk, task in self._walks.items():
            walk.abandoned = True
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if not self.journal.problem:
            await self.journal.durable()

    async def _dispatch(self) -> None:
        await self._take_shares()
        rooms = {flow: self._room(flow, share) for flow, share in self._shares.items()}
        watched = [*self._watchers]

        def look(database: Connection) -> tuple[list[str], list[Row], list[queue.Signal], set[str]]:
            busy = queue.busy_flows(database)
            due = [flow for flow in busy if flow in rooms and rooms[flow].most > 0]
            rows = [row for flow in due for row in queue.next_in_line(database, flow, *rooms[flow])]
            going = queue.still_going(database, watched) if watched else set()
            return busy, rows, queue.signals(database), going

        busy, rows, signals, going = await self.store.read(look)
        for row in rows:
            self._admit(self._launch(row))
        await self._deliver([each for each in signals if each.flow in self._shares])
        for id in set(watched) - going:
            for future in self._watchers.pop(id):
                if not future.done():
                    future.set_result(None)
        for flow in busy if self._serving else ():
            if flow not in self._wanted:
                self.take(flow)  # its file may be gone, but its runs have their revisions
        paused = all(walk.run.state is State.PAUSED for walk in self._walks)
        if paused and not self._wake.is_set():
            self._settled.set()

    async def _take_shares(self) -> None:
        for flow in self._wanted.keys() - self._shares.keys():
            if self.store.lock(f"{flow}~runs"):
                self._shares[flow] = share = Share(asyncio.Semaphore(self.flows.settings.workers))
                metrics.ACTIVE_RUNS.labels(flow).set_function(partial(len, share.live))
        for flow, share in [*self._shares.items()]:
            if not share.resumed:
                if flow not in self._concurrency:
                    with suppress(HeadraceError):
                        await self.current(flow)
                signals = await self.store.read(queue.signals)
                for row in await self.store.read(partial(queue.started, flow=flow)):
                    self._launch(row)
                await self._deliver([each for each in signals if each.run in share.live])
                share.resumed = True

    def _room(self, flow: str, share: Share) -> Room:
        live = [walk.run for walk in share.live.values()]
        most = MOST_ACTIVE - sum(run.state is not State.PAUSED for run in live)
        lanes, rule = {run.lane for run in live}, self._concurrency.get(flow)
        if rule and rule.behavior == "QUEUE":
            most = min(most, rule.limit - len(live))
        elif rule and len(live) >= rule.limit:
            lanes = set()  # they are turned away, so they do not wait for their lane
        if self.flows.is_disabled(flow):
            most = 0
        return Room([run.number for run in live], lanes, most, self._wanted[flow])

    def _admit(self, walk: Walk) -> None:
        flow = walk.run.flow
        if (rule := self._concurrency.get(flow)) is None or rule.behavior == "QUEUE":
            return
        if sum(not each.ending for each in self._shares[flow].live.values()) > rule.limit:
            state = State.CANCELLED if rule.behavior == "CANCEL" else State.FAILED
            walk.end_as(state, f"the flow's limit of {rule.limit} at once was reached")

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
            run = runs.decode(row, reveal=True)
        except Failure as error:  # a secret that it holds is no longer set
            run = runs.decode(row)
            run.refusal = str(error)
        walk = self._shares[run.flow].live[run.id] = Walk(self, run)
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
