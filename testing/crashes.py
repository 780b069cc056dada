"""Working in a process that dies, with no clean-up, after its nth effect on the world.

An effect is a function or a method, named as in an entry point: `package.module:Class.method`.
"""

import inspect
import multiprocessing
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

COMMON_EFFECTS = (
    *(f"os:{name}" for name in ("fsync", "fdatasync", "replace", "unlink", "truncate")),
    "headrace.state.store:Store.write",
)
FIRST_STATUS = 100
"""The process tells by its exit status after which effect it died."""
PATIENCE_SECONDS = 60

_processes = multiprocessing.get_context("forkserver")
_preloaded = ["pytest", "pandas"]  # Arrow looks for pandas at its first array


def preload(*modules: str) -> None:
    """Import these once, not in each process. It works only before the first `crash`."""
    _preloaded.extend(name for name in modules if name not in _preloaded)
    _processes.set_forkserver_preload(_preloaded)


def crash(
    action: Callable[[], object], step: int, effects: Sequence[str], output: Path
) -> str | None:
    """The effect after which `action` died, or None if it has fewer steps than that.

    `action` is pickled. What it prints is added to `output`.
    """
    effects = list(dict.fromkeys([*COMMON_EFFECTS, *effects]))
    preload(__name__, *(each.partition(":")[0] for each in effects))
    process = _processes.Process(target=_run, args=(action, step, effects, output))
    process.start()
    process.join(PATIENCE_SECONDS)
    if (status := process.exitcode) is None:
        process.kill()
        raise TimeoutError(f"step {step} was not reached in {PATIENCE_SECONDS} s")
    if 0 != status < FIRST_STATUS:
        raise ChildProcessError(f"the process failed before step {step}; see its standard error")
    return effects[status - FIRST_STATUS] if status else None


def _run(action: Callable[[], object], fatal: int, effects: Sequence[str], output: Path) -> None:
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    steps = count(1)

    def watch(effect: str, status: int) -> None:
        module, _, path = effect.partition(":")
        holder, _, name = path.rpartition(".")
        owner = resolve_name(f"{module}:{holder}")
        original = getattr(owner, name)

        def stepped(result: Any) -> Any:
            if next(steps) == fatal:
                os._exit(status)
            return result

        async def awaited(pending: Awaitable[Any]) -> Any:
            return stepped(await pending)

        @wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            return awaited(result) if inspect.iscoroutine(result) else stepped(result)

        setattr(owner, name, watched)

    for status, effect in enumerate(effects, FIRST_STATUS):
        watch(effect, status)
    action()
