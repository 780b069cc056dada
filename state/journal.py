"""Storing what happens in runs, in order. All that happens during one commit shares the next."""

import asyncio
import logging
from sqlite3 import Connection

from ..config.errors import HeadraceError
from . import notices, runs
from .notices import Notice
from .records import LogLine, Run, TaskRun
from .runs import NewRun, Receipt, Row
from .store import Store

ROOM = 5000
"""How many changes may wait before those who make them have to."""
RETRY_SECONDS = 1

log = logging.getLogger("headrace")


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[Run, None] = {}
        self._tasks: dict[TaskRun, Run] = {}
        self._lines: list[Row] = []
        self._notices: list[Notice] = []
        self._new: list[tuple[NewRun, asyncio.Future[Receipt]]] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self.problem: str | None = None
        """Why nothing can be stored for now."""

    def save(self, run: Run) -> None:
        self._runs[run] = None
        self._schedule()

    def save_task(self, run: Run, record: TaskRun) -> None:
        self._tasks[record] = run
        self._schedule()

    def log(self, run: Run, line: LogLine) -> None:
        self._lines.append((run.number, *line))
        self._schedule()

    def announce(self, notice: Notice) -> None:
        self._notices.append(notice)
        self._schedule()

    def create(self, run: NewRun) -> asyncio.Future[Receipt]:
        """Unlike the changes to runs, this is not tried again when it fails."""
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        if self.problem:
            receipt.set_exception(HeadraceError(self.problem))
        else:
            self._new.append((run, receipt))
            self._schedule()
        return receipt

    def durable(self) -> asyncio.Future[None]:
        """Resolves once all that has been given so far is on disk."""
        self._waiting.append(asyncio.get_running_loop().create_future())
        self._schedule()
        return self._waiting[-1]

    @property
    def full(self) -> bool:
        return len(self._tasks) + len(self._lines) > ROOM

    def _schedule(self) -> None:
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        while any((self._runs, self._tasks, self._lines, self._notices, self._new, self._waiting)):
            waiting, self._waiting = self._waiting, []
            await self._commit()
            for each in waiting:
                if not each.done():
                    each.set_result(None)
        self._flusher = None

    async def _commit(self) -> None:
        changed, tasks = self._runs, self._tasks
        lines, announced, new = self._lines, self._notices, self._new
        self._runs, self._tasks, self._lines, self._notices, self._new = {}, {}, [], [], []
        rows: tuple[list[Row], list[Row]] | None = None

        def write(database: Connection) -> list[Receipt]:
            assert rows
            runs.save(database, *rows, lines)
            notices.add(database, announced)
            return runs.create(database, [run for run, _ in new])

        while changed or tasks or lines or announced or new:
            try:
                # Once, since the runs go on changing, and their later changes must stay later.
                rows = rows or (
                    [runs.run_row(run) for run in changed],
                    [runs.task_row(run, record) for record, run in tasks.items()],
                )
                receipts = await self._store.write(write)
            except Exception as error:
                self._fail(error, [*new, *self._new])
                new, self._new = [], []
                await asyncio.sleep(RETRY_SECONDS)
                continue
            for (_, future), receipt in zip(new, receipts, strict=True):
                if not future.done():
                    future.set_result(receipt)
            break
        self.problem = None

    def _fail(self, error: Exception, new: list[tuple[NewRun, asyncio.Future[Receipt]]]) -> None:
        expected = isinstance(error, HeadraceError)
        problem = str(error) if expected else f"storing runs failed with {type(error).__name__}"
        if problem != self.problem:
            log.error("runs wait: %s", problem, exc_info=not expected)
        self.problem = problem
        for _, future in new:
            if not future.done():
                future.set_exception(HeadraceError(problem))
