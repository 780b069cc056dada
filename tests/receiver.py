"""An HTTP server for the `http` sink to send to."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple


class Received(NamedTuple):
    path: str
    headers: Any
    body: bytes

    @property
    def key(self):
        return self.headers["Idempotency-Key"]

    @property
    def rows(self):
        if self.body.startswith(b"["):
            return json.loads(self.body)
        return [json.loads(line) for line in self.body.splitlines()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request := Received(self.path, self.headers, body))
        answer = self.server.answer(request) or 200
        status, headers, text = (answer, {}, "") if isinstance(answer, int) else answer
        if status < 300:
            self.server.accepted.append(request)
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`answer(request)` gives a status, or one with headers and a text, or None for 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda request: None
        self.requests, self.accepted = [], []
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender was killed."""

    def sink(self, **keys):
        return {"type": "http", "url": f"{self.url}/in", "send": "json", **keys}

    @property
    def rows(self):
        """As one that honours the key has them."""
        firsts = {}
        for request in self.accepted:
            assert firsts.setdefault(request.key, request).body == request.body
        return [row for request in firsts.values() for row in request.rows]
