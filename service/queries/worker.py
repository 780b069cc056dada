"""Carrying out an order, in a process for queries."""

import asyncio
import os
import pickle
import shutil
import signal
import socket
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from threading import Event, Thread
from typing import Any

import orjson
import psutil

from ...config.errors import HeadraceError
from ...config.secrets import presentable
from ...connections.answers.asking import ask
from ...connections.answers.encoding import Encoder
from ...connections.databases.reading import list_tables
from ...connections.databases.session import SESSIONS
from ...connections.query import Answer, Progress
from .. import runtime
from .order import (
    ERRORS,
    SPARE_DISK,
    TOO_LITTLE_DISK,
    TOO_MUCH_MEMORY,
    Frame,
    Order,
    framed,
    next_frame,
)
from .statements import require_query

MAX_ROWS_BYTES = 2 << 20
MOST_IDLE_BYTES = 250 << 20
MOST_TABLES = 20_000
FRAME_BYTES = 1 << 20
REPORT_SECONDS = 0.25
WATCH_SECONDS = 0.02


async def work(line: socket.socket) -> int:
    working = asyncio.create_task(_take_orders(*await asyncio.open_connection(sock=line)))
    # In good order, so that a database is told to stop too.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, working.cancel)
    with suppress(asyncio.CancelledError, ConnectionError):
        await working
    return 0


async def _take_orders(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while frame := await next_frame(reader):
        order, ended = pickle.loads(frame[1]), Event()
        Thread(target=_watch, args=[order, ended], daemon=True).start()
        outcome = await _answer(order, writer)
        ended.set()
        runtime.release_memory()
        is_small = psutil.Process().memory_info().rss < MOST_IDLE_BYTES
        writer.write(framed(Frame.FREE) * is_small + outcome)


def _watch(order: Order, ended: Event) -> None:
    """Flows need this machine's memory, and room in the state folder."""
    process, folder = psutil.Process(), (order.reach.scratch or order.reach.root).parent
    least_disk = min(SPARE_DISK, shutil.disk_usage(folder).free // 2)
    while not ended.wait(WATCH_SECONDS):
        if process.memory_info().rss > order.most_memory:
            os._exit(TOO_MUCH_MEMORY)
        if shutil.disk_usage(folder).free < least_disk:
            os._exit(TOO_LITTLE_DISK)


async def _answer(order: Order, writer: asyncio.StreamWriter) -> bytes:
    """It gives the frame that says how it went."""
    progress = Progress()

    def report() -> None:
        counts = vars(progress) | {"first_skipped": presentable(progress.first_skipped)}
        writer.write(framed(Frame.PROGRESS, orjson.dumps(counts)))

    async def keep_reporting() -> None:
        while await asyncio.sleep(REPORT_SECONDS, True):
            report()
            await writer.drain()

    reporting = asyncio.create_task(keep_reporting())
    try:
        async with aclosing(_data(order, progress)) as chunks:
            async for chunk in chunks:
                for start in range(0, len(chunk), FRAME_BYTES):
                    writer.write(framed(Frame.DATA, chunk[start : start + FRAME_BYTES]))
                    await writer.drain()
        return framed(Frame.DONE)
    except HeadraceError as error:
        kind = next(frame for frame, kind in ERRORS.items() if isinstance(error, kind))
        return framed(kind, presentable(str(error)).encode())
    finally:
        reporting.cancel()
        report()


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
