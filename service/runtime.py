"""Settings of the process that suit large, short-lived batches."""

import ctypes
import gc
import os
import sys
from collections.abc import Coroutine
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

_libc = ctypes.CDLL(None)


def prepare() -> None:
    """Before pyarrow is imported."""
    gc.disable()  # while modules load
    # Allocators keep a heap for each thread by default, which costs a third more memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(M_ARENA_MAX, 2)
        # Otherwise glibc maps each batch's buffers afresh, and every page of them faults.
        mallopt(M_MMAP_THRESHOLD, 16 << 20)
        mallopt(M_TRIM_THRESHOLD, 32 << 20)


def forgo_numpy() -> None:
    """Where no user's code will run. pyarrow loads it if it can, for 30 MB and 50 ms."""
    for name in ("numpy", "pandas"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def release_memory() -> None:
    """Give back what a burst of work has left free."""
    if trim := getattr(_libc, "malloc_trim", None):
        trim(0)


def run(work: Coroutine[Any, Any, int]) -> int:
    import uvloop

    # Batches are many objects without cycles, which the collector would scan in vain.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    return uvloop.run(work)
