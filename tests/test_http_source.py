"""The `http` source, against servers on loopback."""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from headrace.config.errors import Halt, Outage
from test_sql import OUT, reasons, written
from test_sql_limits import refusal


class Request(NamedTuple):
    path: str
    query: dict
    headers: Any
    body: bytes
    time: float
    line: str


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query, line = dict(parse_qsl(url.query)), f"{self.command} {self.path}"
        request = Request(url.path, query, self.headers, body, time.time(), line)
        self.server.requests.append(request)
        if (answer := self.server.answer(request)) is None:
            return
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server that answers with a function's result, or with each of several in turn."""
    servers = []

    def start(*answers):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        turns = iter(answers)
        server.answer = answers[0] if callable(answers[0]) else lambda _: next(turns)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def use(project, url, **keys):
    project.flow({"type": "http", "url": url, **keys}, OUT)


def items(start):
    return [{"n": n} for n in range(5)][start : start + 2]


def by_link(request):
    start = int(request.query.get("from", 0))
    link = f'</>; rel="first", </?key=k&from={start + 2}>; rel="next"' if start < 4 else ""
    return 200, {"data": items(start)}, {"Link": link}


def by_next_url(request):
    start = int(request.query.get("from", 0))
    return {
        "data": items(start),
        "meta": {"next": f"?key=k&from={start + 2}" if start < 4 else None},
    }


def by_cursor(request):
    start = int(request.query.get("after", "a+&=0").removeprefix("a+&="))
    return {"data": items(start), "next": f"a+&={min(start + 2, 6)}"}


@pytest.mark.parametrize(
    ("paging", "answer"),
    [
        (None, by_link),
        ({"type": "nextUrl", "path": "meta.next"}, by_next_url),
        ({"type": "cursor", "path": "next", "param": "after"}, by_cursor),
        ({"type": "page"}, lambda r: {"data": items(2 * int(r.query["page"]) - 2)}),
        (
            {"type": "page", "param": "p", "first": 0},
            lambda r: {"data": items(2 * int(r.query["p"]))},
        ),
        ({"type": "offset"}, lambda r: {"data": items(int(r.query["offset"]))}),
    ],
)
def test_every_page_is_read(project, serve, paging, answer):
    server = serve(answer)
    use(project, f"{server.url}/?key=k", records="data", paging=paging)
    project.push({})
    assert (written(project), reasons(project)) == (["0", "1", "2", "3", "4"], [])
    assert {request.query["key"] for request in server.requests} == {"k"}


def test_paging_can_be_turned_off(project, serve):
    use(project, serve(by_link).url, records="data", paging={"type": "none"})
    project.push({})
    assert written(project) == ["0", "1"]


def test_endless_pages_stop_the_flow(project, serve):
    use(project, serve(lambda _: [{"n": 1}]).url, paging={"type": "page", "maxPages": 3})
    with pytest.raises(Halt, match="maxPages"):
        project.push({})
    assert written(project) == []


def test_csv_in_gzip_and_exact_numbers(project, serve):
    headers = {"Content-Type": "text/csv", "Content-Encoding": "gzip"}
    server = serve((200, gzip.compress(b"n\n007\n"), headers), b'[{"n":98765432109876543.21}]')
    use(project, server.url)
    project.push({}, {})
    assert written(project) == ["007", "98765432109876543.21"]


def test_failures_are_retried_and_retry_after_is_kept(project, serve):
    cut_short = 200, b'[{"n":9}', {"Content-Length": 99}
    server = serve((429, b"", {"Retry-After": "1"}), (503, b"", {}), cut_short, [{"n": 1}])
    use(project, server.url)
    project.push({})
    assert (written(project), project.letters()) == (["1"], [])
    assert server.requests[1].time - server.requests[0].time >= 0.99


@pytest.mark.parametrize("status", [401, 500])
def test_an_outage_keeps_the_event_and_hides_secrets(project, serve, monkeypatch, status):
    monkeypatch.setenv("API_KEY", "very/secret key")
    server = serve((200, [{"n": 1}], {"Link": "<?p=2>; rel=next"}), (status, b"", {}), [{"n": 1}])
    use(project, server.url + "/{{ secret('API_KEY') }}?k={{ secret('API_KEY') }}", retries=0)
    with pytest.raises((Outage, Halt), match=str(status)) as caught:
        project.push({})
    assert "very" not in str(caught.value)
    project.push()
    assert (written(project), project.letters()) == (["1"], [])


@pytest.mark.parametrize(
    ("second_page", "reason"),
    [
        ((404, b"", {}), "404"),
        (b'{"data": [{"n": 2}, {', "not JSON"),
        ({"error": "no"}, "'data'"),
        ((200, gzip.compress(b'{"data": []}')[:-9], {"Content-Encoding": "gzip"}), "page 2"),
        ((200, {"data": [{"n": 2}]}, {"Link": "</>; rel=next"}), "read already"),
        ((302, b"", {"Location": "mailto:nobody"}), "not an HTTP URL"),
    ],
)
def test_a_failing_page_makes_the_event_a_dead_letter(project, serve, second_page, reason):
    first_page = 200, {"data": [{"n": 1}]}, {"Link": "</?p=2>; rel=next"}
    server = serve(first_page, second_page, {"data": [{"n": 3}]})
    use(project, f"{server.url}/", records="data")
    project.push({"id": 1}, {"id": 2})
    (letter,) = project.letters()
    assert (written(project), letter.raw) == (["3"], b'{"id": 1}')
    assert reason in letter.reason


def test_headers_follow_a_redirect_only_on_the_same_host(project, serve):
    other = serve([{"n": 1}])
    server = serve((302, b"", {"Location": "/moved"}), (307, b"", {"Location": other.url}))
    use(project, server.url, headers={"X-Api-Key": "k"})
    project.push({})
    assert written(project) == ["1"]
    assert [each.headers["X-Api-Key"] for each in server.requests + other.requests] == [
        "k",
        "k",
        None,
    ]


def test_a_body_and_a_next_page_stay_on_the_same_host(project, serve):
    other = serve([])
    server = serve(
        (307, b"", {"Location": other.url}), (200, [], {"Link": f"<{other.url}>; rel=next"})
    )
    use(project, server.url, method="POST", body={"key": "k"})
    project.push({}, {})
    assert ["another host" in reason for reason in reasons(project)] == [True, True]
    assert other.requests == []


def test_a_redirect_loop_is_a_dead_letter(project, serve):
    use(project, serve(lambda _: (302, b"", {"Location": "/"})).url)
    project.push({})
    assert "redirects more than 10 times" in reasons(project)[0]


def test_values_from_events_stay_values(project, serve):
    server, value = serve([]), '../a b/?x=1&y=+%2F#"é{{ inputs.x }}'
    filled = "{{ trigger.v }}"
    url = f"{server.url}/users/{filled}/orders?q={filled}"
    use(project, url, method="POST", headers={"X-Id": filled}, body={"in": [filled]})
    project.push({"v": value}, {"v": ".."}, {"v": "a\r\nX-Admin: 1"}, {"v": {"a": 1}}, {})
    (request,) = server.requests
    assert [unquote(part) for part in request.path.split("/")] == ["", "users", value, "orders"]
    assert request.query == {"q": value}
    assert request.headers["X-Id"].encode("latin-1").decode() == value
    assert json.loads(request.body) == {"in": [value]}
    assert len(project.letters()) == 4


@pytest.mark.parametrize("url", ["{{ trigger.url }}", "http://127.0.0.1{{ trigger.rest }}/a"])
def test_an_event_cannot_choose_the_host(project, url):
    assert "not the host" in refusal(project, {"type": "http", "url": url}, OUT)


def test_inputs_fill_the_url_of_a_run(project, serve):
    server = serve([{"n": 1}])
    source = {"type": "http", "url": "{{ inputs.api }}/days/{{ inputs.day }}"}
    inputs = [{"id": "api", "defaults": server.url}, {"id": "day"}]
    project.flow(source, OUT, triggers=[], inputs=inputs)
    assert project.cli("run", "flows/flow.json", "--input", "day=1/2").returncode == 0
    assert (written(project), server.requests[0].path) == (["1"], "/days/1%2F2")
    with pytest.raises(Halt, match="not an HTTP URL"):
        project.run(api="nowhere", day="1")
