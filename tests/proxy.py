"""A TCP proxy on loopback that can lose one reply."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.deaf = False
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            threading.Thread(target=self._send_up, args=(upstream,), daemon=True).start()
            with suppress(OSError):
                while (reply := upstream.recv(65536)) and not self.deaf:
                    self.request.sendall(reply)

    def _send_up(self, upstream):
        with suppress(OSError):
            while request := self.request.recv(65536):
                self.deaf = self.server.loses_reply_to(request)
                upstream.sendall(request)
        with suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy(port, loses_reply_to):
    """Gives its own port. It hangs up in place of the reply to each request that is chosen, or in
    place of the request itself if the choice raises an OSError."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay)
    server.target, server.loses_reply_to, server.daemon_threads = port, loses_reply_to, True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
