"""Carrying out an order, in a query's own process."""

import asyncio
import os
import pickle
import shutil
import signal
import socket
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from threading import Thread
from typing import Any

import orjson
import psutil

from ...config.errors import HeadraceError, Invalid, Outage
from ...config.secrets import presentable
from ...connections.answers.asking import ask
from ...connections.answers.encoding import Encoder
from ...connections.databases.reading import list_tables
from ...connections.databases.session import SESSIONS
from ...connections.query import Answer, Progress
from .order import SPARE_DISK, TOO_LITTLE_DISK, TOO_MUCH_MEMORY, Frame, Order, framed, next_frame
from .statements import require_query

MAX_ROWS_BYTES = 2 << 20
MOST_TABLES = 20_000
FRAME_BYTES = 1 << 20
REPORT_SECONDS = 0.25
WATCH_SECONDS = 0.02


async def work(line: socket.socket) -> int:
    reader, writer = await asyncio.open_connection(sock=line)
    if frame := await next_frame(reader):
        order = pickle.loads(frame[1])
        Thread(target=_watch, args=[order], daemon=True).start()
        answering = asyncio.create_task(_answer(order, writer))
        # In good order, so that a database is told to stop too.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, answering.cancel)
        with suppress(asyncio.CancelledError, ConnectionError):
            await answering
    return 0


def _watch(order: Order) -> None:
    """Flows need this machine's memory, and room in the state folder."""
    process, folder = psutil.Process(), order.reach.scratch or order.reach.root
    least_disk = min(SPARE_DISK, shutil.disk_usage(folder).free // 2)
    while True:
        if process.memory_info().rss > order.most_memory:
            os._exit(TOO_MUCH_MEMORY)
        if shutil.disk_usage(folder).free < least_disk:
            os._exit(TOO_LITTLE_DISK)
        time.sleep(WATCH_SECONDS)


async def _answer(order: Order, writer: asyncio.StreamWriter) -> None:
    progress = Progress()

    async def send(kind: Frame, payload: bytes = b"") -> None:
        report = vars(progress) | {"first_skipped": presentable(progress.first_skipped)}
        writer.write(framed(Frame.PROGRESS, orjson.dumps(report)) + framed(kind, payload))
        await writer.drain()

    async def keep_reporting() -> None:
        while await asyncio.sleep(REPORT_SECONDS, True):
            await send(Frame.DATA)

    reporting = asyncio.create_task(keep_reporting())
    try:
        async with aclosing(_data(order, progress)) as chunks:
            async for chunk in chunks:
                for start in range(0, len(chunk), FRAME_BYTES):
                    await send(Frame.DATA, chunk[start : start + FRAME_BYTES])
        await send(Frame.DONE)
    except HeadraceError as error:
        kind = Frame.OUTAGE if isinstance(error, Outage) else Frame.FAILURE
        kind = Frame.INVALID if isinstance(error, Invalid) else kind
        await send(kind, presentable(str(error)).encode())
    finally:
        reporting.cancel()
    writer.close()
    await writer.wait_closed()


async def _data(order: Order, progress: Progress) -> AsyncGenerator[bytes, None]:
    database: Any = order.on if getattr(order.on, "kind", "") in SESSIONS else None
    if order.wanted == "tables" and database:
        yield orjson.dumps((await list_tables(database))[:MOST_TABLES])
        return
    if database:
        require_query(order.sql, database.kind)
    async with ask(order.sql, order.on, order.reach, order.parameters, progress) as answer:
        if order.wanted == "tables":
            yield orjson.dumps([name for (name,) in (await _first(answer, MOST_TABLES))["rows"]])
        elif isinstance(order.wanted, int):
            yield orjson.dumps(await _first(answer, order.wanted))
        else:
            async with aclosing(Encoder(answer, order.wanted).chunks()) as chunks:
                async for chunk in chunks:
                    yield chunk


async def _first(answer: Answer, most: int) -> dict[str, Any]:
    """Whole rows, each value as its exact text."""
    kept: list[tuple[str | None, ...]] = []
    size, cut = 0, None
    async for rows in answer.rows():
        wanted = most + 1 - len(kept)
        columns = [each.slice(0, wanted).as_text().to_pylist() for each in rows.columns.values()]
        for row in zip(*columns, strict=True):
            size += len(orjson.dumps(row))
            if cut := "rows" if len(kept) == most else "bytes" if size > MAX_ROWS_BYTES else None:
                break
            kept.append(row)
        if cut:
            break
    answer.progress.rows = len(kept)
    return {"columns": [each._asdict() for each in answer.columns], "rows": kept, "cut": cut}
