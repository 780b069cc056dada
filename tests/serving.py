"""The service's flows in a thread of this process, under a clock that the test sets."""

import asyncio
import threading
from contextlib import closing, contextmanager
from datetime import datetime

import uvloop

from harness import eventually
from headrace.service.project import Project
from headrace.service.supervisor import Supervisor
from headrace.state.store import Store
from headrace.triggers.schedule import timed, watch

LOG = {"type": "log", "message": "hello"}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Clock:
    def __init__(self, monkeypatch):
        self.now = seconds("2027-06-01T09:30Z")
        monkeypatch.setattr(timed, "now", lambda: self.now)
        monkeypatch.setattr(watch, "TICK_SECONDS", 0.02)

    def set(self, text):
        """A time alone is on the first day, in UTC."""
        self.now = seconds(text if "T" in text else f"2027-06-01T{text}Z")


def query(project, sql, *values):
    with closing(Store(project.root / ".headrace")) as store:
        return store.read_blocking(lambda database: database.execute(sql, values).fetchall())


def events(project, flow="flow"):
    """What each run saw as `trigger`, oldest first."""
    return [project.execution(run.id).run.trigger for run in project.runs(flow)]


class Running:
    def __init__(self, project):
        self.project, self.supervisor = project, None

    async def main(self):
        self.loop, self.stop = asyncio.get_running_loop(), asyncio.Event()
        with closing(Store(self.project.root / ".headrace")) as store:
            supervisor = Supervisor(Project(self.project.root), store)
            await supervisor.reload()
            work = [*map(asyncio.create_task, (supervisor.executor.run(), supervisor.report()))]
            self.supervisor = supervisor
            await self.stop.wait()
            for task in work:
                task.cancel()
            await supervisor.drain()

    def reload(self):
        asyncio.run_coroutine_threadsafe(self.supervisor.reload(), self.loop).result(60)

    def problems(self, flow="flow"):
        return dict(self.supervisor.flows[flow].status.problems)

    def wait_until_reading(self):
        """Until each trigger of each flow has looked for input."""
        for each in self.supervisor.flows.values():
            names = {trigger.name for trigger in each.plan.triggers}
            eventually(lambda each=each, names=names: names <= {*each.status.lags})


@contextmanager
def serving(project, reading=True):
    running = Running(project)
    thread = threading.Thread(target=lambda: uvloop.run(running.main()))
    thread.start()
    try:
        eventually(lambda: running.supervisor or not thread.is_alive())
        if reading:
            running.wait_until_reading()
        yield running
    finally:
        running.loop.call_soon_threadsafe(running.stop.set)
        thread.join()


def blocks(page):
    """The complete flows in a page of the docs."""
    parts = page.read_text().split("```yaml\n")[1:]
    return [text for part in parts if (text := part.partition("```")[0]).startswith("id: ")]
