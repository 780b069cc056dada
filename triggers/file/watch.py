"""Hearing of changes in a folder. They only bring the next scan forward: the scan is the truth."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .local import LocalFolder


@contextmanager
def watching(folder: LocalFolder, retry_seconds: float) -> Iterator[None]:
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def watch() -> None:
        import watchfiles

        while not stop.is_set():
            try:
                for _ in watchfiles.watch(
                    folder.base,
                    watch_filter=None,
                    debounce=200,
                    stop_event=stop,
                    recursive=folder.nested,
                ):
                    loop.call_soon_threadsafe(folder.changed.set)
            except (OSError, RuntimeError) as error:
                logging.getLogger("headrace").debug("cannot watch %s: %s", folder.base, error)
                stop.wait(retry_seconds)

    threading.Thread(target=watch, name="watch", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
