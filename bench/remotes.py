"""Files on SFTP and objects on S3. The whole command is timed."""

import asyncio
import json
import shutil
import time
from typing import Any

from obstore.store import S3Store

import servers

from . import environments
from .arena import PEERS, Arena, WrongOutput
from .datasets import Dataset
from .files import RUN, seconds
from .hooks import answers, serving

BUCKET = "bench"
REQUESTS_AT_ONCE = 16
POLL_PAUSE = 0.5


def _checked(arena: Arena, data: Dataset, who: str, script: str, **env: Any) -> float:
    """Records a second."""
    command: list[Any] = RUN if who == "headrace" else [environments.python(who), PEERS / script]
    libraries = command[0].parent.parent / "lib"
    rate = data.count / seconds(arena, command, LD_LIBRARY_PATH=libraries, **env)
    arena.check_table(data)
    return rate


def from_sftp(arena: Arena, data: Dataset, who: str = "headrace", **keys: str) -> float:
    server = servers.servers()["SFTP_URL"]
    if not (path := server.folder / "data" / BUCKET / data.csv.name).exists():
        path.parent.mkdir(exist_ok=True)
        shutil.copy(data.csv, path.with_suffix(".part")).rename(path)
    key = (server.folder / "host.pub").read_text().strip()
    connection = {"url": server.url, "hostKey": key}
    arena.learn(data)
    arena.reset(data)
    trigger = {"type": "file", "connection": connection, "path": str(path), **keys}
    arena.flow(trigger, arena.sink())
    told = {"SERVER": json.dumps(connection), "INPUT": path}
    return _checked(arena, data, who, "paramiko_load.py", **told)


def _connection() -> dict[str, str]:
    server = servers.servers()["S3_URL"]
    return {
        "url": f"s3://{BUCKET}",
        "endpoint": f"http://127.0.0.1:{server.port}",
        "accessKeyId": "admin",
        "secretAccessKey": server.password,
    }


def bucket() -> S3Store:
    keys = _connection()
    return S3Store(
        BUCKET,
        endpoint=keys["endpoint"],
        access_key_id=keys["accessKeyId"],
        secret_access_key=keys["secretAccessKey"],
        client_options={"allow_http": True},
    )


def _uploaded(data: Dataset) -> S3Store:
    """One object for each record. They are kept."""
    store = bucket()
    lines = enumerate(data.json.read_bytes().splitlines(keepends=True))

    async def upload() -> None:
        for number, line in lines:
            await store.put_async(f"{data.name}/{number:06}.json", line)

    async def upload_all() -> None:
        await asyncio.gather(*(upload() for _ in range(REQUESTS_AT_ONCE)))

    store.put("done/first", b"")  # which makes the bucket
    if all(each["path"] != f"done/{data.name}" for each in store.list("done").collect()):
        asyncio.run(upload_all())
        store.put(f"done/{data.name}", b"")
    return store


def from_s3(arena: Arena, data: Dataset, who: str = "headrace", **keys: Any) -> float:
    _uploaded(data)
    arena.learn(data)
    arena.reset(data)
    trigger = {"type": "file", "connection": _connection(), "path": f"{data.name}/*.json", **keys}
    arena.flow(trigger, arena.sink())
    told = {"SERVER": json.dumps(_connection()), "INPUT": data.name}
    return _checked(arena, data, who, f"{who.removesuffix('-s3')}_objects.py", **told)


def bare_download(arena: Arena, data: Dataset) -> float:
    """The server's limit: listing and fetching, with nothing done to the objects."""
    store, started = _uploaded(data), time.monotonic()
    keys, sizes = (each["path"] for each in store.list(data.name).collect()), []

    async def download() -> None:
        for key in keys:
            sizes.append(len(await (await store.get_async(key)).bytes_async()))

    async def download_all() -> None:
        await asyncio.gather(*(download() for _ in range(REQUESTS_AT_ONCE)))

    asyncio.run(download_all())
    if sum(sizes) != data.json.stat().st_size:
        raise WrongOutput(f"{sum(sizes)} bytes were fetched")
    return data.count / (time.monotonic() - started)


def poll(arena: Arena, data: Dataset) -> dict[str, float]:
    """Once every object is loaded."""
    store = _uploaded(data)
    from_s3(arena, data, interval=POLL_PAUSE)
    started = time.monotonic()
    if sum(map(len, store.list(data.name, chunk_size=1000))) != data.count:
        raise WrongOutput("not every object was listed")
    listing, started = time.monotonic() - started, time.time()
    with serving(arena) as (process, url):
        first = process.until(lambda: _last_poll(url), 0.1)
        second = process.until(lambda: (last := _last_poll(url)) > first and last, 0.1)
        memory = process.megabytes("VmHWM")
    arena.check_table(data)
    taken = {"poll": second - first - POLL_PAUSE, "restart": first - started}
    return {"listing": listing, **taken, "memory": memory}


def _last_poll(url: str) -> float:
    lines = (answers(f"{url}/metrics") or b"").decode().splitlines()
    polls = (line for line in lines if line.startswith("headrace_last_poll"))
    return sum(float(line.split()[-1]) for line in polls if 'trigger="file"' in line)
