"""A process for queries, one at a time. Its argument is a socket to the service."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from .. import runtime

NICENESS = 5

if __name__ == "__main__":
    os.nice(NICENESS)
    with suppress(OSError):  # when memory runs out, Linux ends this process and not the service
        Path("/proc/self/oom_score_adj").write_text("1000")
    runtime.prepare()
    from .worker import work

    sys.exit(runtime.run(work(socket.socket(fileno=int(sys.argv[1])))))
