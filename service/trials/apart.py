"""A trial in a process of its own, for the service.

So it has no part in the service's metrics, traces, secrets or memory, and can always be stopped.
"""

import asyncio
import os
import pickle
import resource
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakKeyDictionary

from ...config.document import Document
from ...config.errors import Failure, HeadraceError, Invalid
from ...config.expressions.values import map_texts
from ...config.secrets import redact
from ...connections.processes import minimal_environment, started
from ...engine.threads import in_thread
from .. import runtime
from .given import Given, Misfit
from .outcome import Outcome

AT_ONCE = 2
STARTING_SECONDS = 20
MAX_FILE_BYTES = 256 << 20

_places: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass
class Order:
    root: Path
    file: str
    text: str
    given: Given
    seconds: float
    rows: int


async def dry_run(
    root: Path, file: str, text: str, given: Given, seconds: float = 20, rows: int = 200
) -> Outcome:
    """Try `text` as the project's `file`, skipping the outside tasks that have no stand-in.

    Raises `Invalid` if the flow is wrong, or what is given does not suit it.
    """
    order = Order(root.resolve(), file, text, given, seconds, rows)
    async with _places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        with TemporaryDirectory(prefix="headrace-dry-run-") as name:
            folder = Path(name)
            (folder / "order").write_bytes(pickle.dumps(order))
            try:
                async with asyncio.timeout(seconds + STARTING_SECONDS):
                    last_words = await _in_child(folder)
            except TimeoutError:
                return Outcome(unfinished=f"it did not end within {seconds:g} s")
            if not (folder / "answer").exists():
                raise Failure(redact(f"the dry run broke off: {last_words}"))
            answer: Outcome | str = await in_thread(_read_answer, folder / "answer")
    if isinstance(answer, str):
        raise Invalid(redact(answer))
    return answer


def _read_answer(path: Path) -> Outcome | str:
    answer: Outcome | str = pickle.loads(path.read_bytes())
    if isinstance(answer, Outcome):  # a flow may spell out a password
        answer.calls = map_texts(answer.calls, redact)
    return answer


async def _in_child(folder: Path) -> str:
    """Gives the last line that it printed."""
    kept = {n: v for n, v in os.environ.items() if n == "PYTHONPATH" or n.startswith("ENV_")}
    env = minimal_environment() | kept | {"TMPDIR": str(folder)}
    last = ""
    async with started(
        [sys.executable, "-P", "-m", __name__], cwd=folder, env=env, grace=0.5
    ) as process:
        async for line in process.lines():
            last = line.text or last
    return last


async def _answer(order: Order, folder: Path) -> int:
    from .bench import Limits
    from .trial import Trials

    answer: Outcome | str
    try:
        limits = Limits(order.seconds, order.rows, skips=True)
        flow = await in_thread(_document, order, folder)
        answer = await Trials(order.root).run(flow, order.given, limits)
        answer.files = {}
    except Misfit as error:
        answer = ": ".join(["given", *map(str, error.location[:1]), str(error)])
    except HeadraceError as error:
        answer = str(error)
    (folder / "part").write_bytes(pickle.dumps(answer))
    (folder / "part").rename(folder / "answer")
    return 0


def _document(order: Order, folder: Path) -> Document:
    """Python is described from a copy of its folder, where it finds its helpers."""
    if not order.file.endswith(".py"):
        return Document(order.text, order.file)
    from ...pyflows.describing import describe

    for helper in (order.root / "flows").rglob("*.py"):
        with suppress(OSError):
            (copy := folder / helper.relative_to(order.root)).parent.mkdir(
                parents=True, exist_ok=True
            )
            copy.write_bytes(helper.read_bytes())
    path = folder / "flows" / os.path.relpath(order.file, "flows")
    if not path.resolve().is_relative_to(folder.resolve() / "flows"):
        raise Invalid(f"{order.file} is not in flows/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(order.text, encoding="utf-8")
    return describe(path, folder / "flows", folder)


if __name__ == "__main__":
    runtime.prepare()
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    here = Path.cwd()
    asked = pickle.loads((here / "order").read_bytes())
    os.chdir(asked.root)
    runtime.run(_answer(asked, here))
