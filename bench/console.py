"""What the console's pages cost the service. Their requests are sent as the pages send them."""

import http.client
import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median
from typing import Any

from .arena import Arena, WrongOutput
from .datasets import ORDER, Dataset
from .hooks import HOOK, post_for, serving
from .resources import cpu_seconds
from .runs import TWO_TASKS, count_in_state, write_flow
from .streams import last_rows

POLLED = {
    "/flows": 2,
    "/flows/bench": 2,
    "/graphs/bench": 5,
    "/dead-letters/counts?flow=bench": 3,
    "/runs?limit=50": 2,
    "/runs/sources": 10,
}
"""By the home page, a pipeline's and the list of runs, all open at once: seconds between asks."""
FOLLOWED = "/pipelines/bench/follow"
PAGES = {
    "Flows": ["/flows", "/flows/bench"],
    "Runs": ["/runs?limit=50", "/runs/sources"],
    "Runs that failed": ["/runs?limit=50&state=FAILED", "/runs?limit=50&label=team:none"],
    "The grid": ["/runs/grid?flow=bench&limit=40"],
    "One run": ["/runs/{id}", "/runs/{id}/tasks", "/runs/{id}/log"],
}
PAIRS = 4
WATCHED_SECONDS = 15


class Browser:
    def __init__(self, arena: Arena, url: str) -> None:
        self._token = (arena.folder / ".headrace/token").read_text().strip()
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)

    def open(self, path: str) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}"}
        self.connection.request("GET", f"/api/v1{path}", headers=headers)
        if (answer := self.connection.getresponse()).status != 200:
            raise WrongOutput(f"{path}: {answer.read()!r}")
        return answer


@contextmanager
def watching(arena: Arena, url: str) -> Iterator[None]:
    closed = threading.Event()

    def poll(browser: Browser, path: str, seconds: float) -> None:
        while not closed.wait(seconds):
            browser.open(path).read()

    def follow(events: http.client.HTTPResponse) -> None:
        while not closed.is_set() and events.readline():
            pass

    threads = [threading.Thread(target=follow, args=[Browser(arena, url).open(FOLLOWED)])]
    for path, seconds in POLLED.items():
        (browser := Browser(arena, url)).open(path).read()
        threads.append(threading.Thread(target=poll, args=[browser, path, seconds]))
    for each in threads:
        each.start()
    try:
        yield
    finally:
        closed.set()
        for each in threads:
            each.join()


class _Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def _tracing(arena: Arena) -> Iterator[None]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Collector) as collector:
        threading.Thread(target=collector.serve_forever).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        (arena.folder / "headrace.yaml").write_text(json.dumps({"tracing": {"endpoint": endpoint}}))
        try:
            yield
        finally:
            collector.shutdown()


def _stream(arena: Arena, data: Dataset, how: str) -> float:
    topic = data.topic(arena.broker)
    arena.learn(data)
    arena.reset(data)
    arena.flow(HOOK, arena.sink())  # so that the pages are open before the first record
    with ExitStack() as stack:
        if how == "traced":
            stack.enter_context(_tracing(arena))
        process, url = stack.enter_context(serving(arena))
        if how == "open":
            stack.enter_context(watching(arena, url))
        baseline, last = arena.rows_changed(), f"SELECT COUNT(*) FROM t WHERE {last_rows(data)}"
        arena.flow(arena.trigger(topic), arena.sink())
        rate = process.rate(
            lambda: arena.rows_changed() - baseline,
            data.good,
            lambda: arena.sql(last)[0][0] == data.partitions,
        )
    arena.check_table(data)
    return rate


def streams(arena: Arena, data: Dataset) -> dict[str, float]:
    """The differences are small beside the machine's drift, so each is run several times."""
    rates = defaultdict(list)
    for how in ("closed", "open", "traced") * PAIRS:
        rates[how].append(_stream(arena, data, how))
    return {how: median(each) for how, each in rates.items()}


def processor_time(arena: Arena) -> float:
    """The milliseconds in each second that the open pages add to the service's own."""
    arena.reset(Dataset(ORDER, 0))
    arena.flow(HOOK, arena.sink())
    with serving(arena) as (process, url):

        def used() -> float:
            before = cpu_seconds(process)
            time.sleep(WATCHED_SECONDS)
            return (cpu_seconds(process) - before) / WATCHED_SECONDS

        post_for(arena, url, seconds=1)
        with watching(arena, url):
            time.sleep(2)
            watched = used()
        return 1000 * (watched - used())


def _milliseconds(browser: Browser, path: str) -> float:
    taken = []
    for _ in range(50):
        started = time.perf_counter()
        browser.open(path).read()
        taken.append(time.perf_counter() - started)
    return 1000 * median(taken)


def pages(arena: Arena) -> dict[str, float]:
    """Each page's requests, one after another, with few runs stored and with many."""
    write_flow(arena, TWO_TASKS, triggers=[HOOK])
    (arena.folder / "headrace.yaml").write_text("keepRuns: 1000000")
    figures = {}
    with serving(arena) as (process, url), closing((browser := Browser(arena, url)).connection):
        for _ in range(1000):
            key = {"Authorization": f"Bearer {HOOK['key']}"}
            browser.connection.request("POST", "/hooks/bench", b'{"order_id": 1}', key)
            browser.connection.getresponse().read()
        for runs in (1000, 100_000):
            while count_in_state(arena, "runs") < runs:
                post_for(arena, url, seconds=1)
            process.until(lambda: not count_in_state(arena, "runs WHERE ended IS NULL"))
            (run,) = json.load(browser.open("/runs?limit=1"))["results"]
            for page, paths in PAGES.items():
                times = (_milliseconds(browser, path.format(id=run["id"])) for path in paths)
                figures[f"{page}, {runs:,} runs"] = sum(times)
    return figures
