"""Webhook requests, from wrk on the same machine."""

import re
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

import servers

from . import GIVE_UP_SECONDS, environments
from .arena import HEADRACE, PEERS, PYTHON, Arena, Process, WrongOutput
from .datasets import ORDER, Dataset

CONNECTIONS = 64
SECONDS = 5
HOOK = {"type": "webhook", "key": "bench"}
SCRIPT = """
local n = 0
request = function()
  n = n + 1
  local headers = {["Content-Type"] = "application/json", Authorization = "Bearer bench"}
  if %s then headers["Idempotency-Key"] = "key-" .. n end
  return wrk.format("POST", nil, headers, '{"order_id":' .. n .. ',"customer_name":"Ada Customer",'
    .. '"customer_email":"customer' .. n .. '@example.com","product_id":' .. n %% 5000
    .. ',"price":166.89,"quantity":3,"total":500.67}')
end
"""


def answers(url: str) -> bytes | None:
    try:
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=9).read()
        )
    except urllib.error.HTTPError as error:
        return b"not found" if error.code == 404 else None
    except OSError:
        return None


@contextmanager
def serving(arena: Arena, who: str = "headrace") -> Iterator[tuple[Process, str]]:
    port = servers.free_port()
    command = [HEADRACE, "serve", "--port", port]
    if who != "headrace":
        command = [PYTHON, PEERS / "aiohttp_hook.py", port, who]
    with arena.running(command) as process:
        process.until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), 0.005)
        yield process, f"http://127.0.0.1:{port}"


def post_for(
    arena: Arena, url: str, seconds: int = SECONDS, keyed: bool = False
) -> tuple[int, float]:
    """How many requests were answered, and how many a second."""
    (script := arena.folder / "post.lua").write_text(SCRIPT % str(keyed).lower())
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", str(script)]
    report = subprocess.check_output(
        [*environments.wrk(), *options, f"{url}/hooks/bench"], text=True, timeout=GIVE_UP_SECONDS
    )
    if "Non-2xx" in report or "Socket errors" in report:
        raise WrongOutput(report)
    answered = int(re.findall(r"(\d+) requests in", report)[0])
    return answered, float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def requests(arena: Arena, who: str = "headrace", keyed: bool = False) -> float:
    arena.reset(Dataset(ORDER, 0))
    arena.flow(HOOK, arena.sink())
    with serving(arena, who) as (process, url):
        answered, rate = post_for(arena, url, keyed=keyed)
        if who != "nothing":
            # Requests in flight when wrk stops are stored, but not counted as answered.
            rows = process.until(
                lambda: (n := arena.sql("SELECT COUNT(*) FROM t")[0][0]) >= answered and n
            )
            if rows > answered + CONNECTIONS:
                raise WrongOutput(f"{rows} rows for {answered} requests")
    return rate
