"""One attempt at a task, in a worker."""

import asyncio
import inspect
import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..config.errors import Failure
from ..config.secrets import find_secret, found_secrets, use_secrets_of
from . import values
from .parameters import exactly, typed, with_floats
from .pending import Origin, Step, substituted
from .runtime import Context, find, running, tell
from .tracing import Trace

LEVELS = {logging.ERROR: "ERROR", logging.WARNING: "WARN", logging.INFO: "INFO", 0: "DEBUG"}


class Order(NamedTuple):
    """All that a worker is told. What is `bytes` is JSON."""

    flow: str
    run_id: str
    task: str
    function: str
    attempt: int
    date: str
    labels: dict[str, str]
    map_index: int | None
    items: str | None
    """The URI of a mapped task's arguments."""
    trigger: bytes
    inputs: bytes
    outputs: dict[str, bytes]
    connections: dict[str, dict[str, Any]]
    secrets: list[str]
    """The names of those that may be in the values above."""
    log_level: str
    state: str
    files: str
    result: str
    """Where a return value goes that needs a file."""


class _ToTheLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            level = next(name for least, name in LEVELS.items() if record.levelno >= least)
            tell(level, self.format(record))
        except Exception:
            self.handleError(record)


def perform(trace: Trace, order: Order) -> values.Packed:
    step = trace.steps.get(order.task)
    if not (step and step.function and trace.identity(step) == order.function):
        raise Failure(
            "the flow function no longer makes this call as it did when the flow was loaded; "
            "what depends on the time or on data belongs in a task"
        )
    context = _enter(order)
    args, kwargs = _Arguments(trace, order, context).of(step)
    value = _call(step.function, args, kwargs)
    for name in order.secrets:
        find_secret(name)
    pack = values.pack_items if step.lists_items else values.pack
    return pack(value, order.result, found_secrets)


def prepare(output: int) -> None:
    """Once in each worker."""
    running.output, root = output, logging.getLogger()
    # A `basicConfig()` in the module would have each line logged twice.
    kept = [each for each in root.handlers if type(each) is not logging.StreamHandler]
    root.handlers = [*kept, _ToTheLog()]
    if "numpy.random" in sys.modules:  # or every fork would draw the same numbers
        sys.modules["numpy.random"].seed()
    with suppress(OSError):  # when memory runs out, Linux ends this process and not the service
        Path("/proc/self/oom_score_adj").write_text("1000")


def _enter(order: Order) -> Context:
    verbose = order.log_level in ("TRACE", "DEBUG")
    logging.getLogger().setLevel(logging.DEBUG if verbose else logging.INFO)
    running.connections, running.state = order.connections, Path(order.state)
    use_secrets_of(running.state.parent)
    running.context = Context(
        flow=order.flow,
        run_id=order.run_id,
        task=order.task,
        attempt=order.attempt,
        date=datetime.fromisoformat(order.date),
        trigger=with_floats(exactly(order.trigger)),
        labels=order.labels,
        map_index=order.map_index,
        _state=order.state,
    )
    return running.context


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        value = function(*args, **kwargs)
        return asyncio.run(value) if inspect.iscoroutine(value) else value
    except SystemExit as ending:
        if ending.code not in (0, None):
            raise
        return None


class _Arguments:
    def __init__(self, trace: Trace, order: Order, context: Context) -> None:
        self._trace, self._order, self._context = trace, order, context
        self._results: dict[Step, Any] = {}

    def of(self, step: Step) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = substituted((step.args, step.kwargs), self._value)
        if self._order.items and self._order.map_index is not None:
            args, own = values.unpack_item(self._path(self._order.items), self._order.map_index)
            kwargs |= own
        return args, kwargs

    def _value(self, origin: Origin) -> Any:
        if origin.step:
            if origin.step not in self._results:
                self._results[origin.step] = self._read_result(origin.step)
            value = self._results[origin.step]
        elif origin.kind == "secret":
            value = find(origin.name)
        else:
            given, parameter = exactly(self._order.inputs), self._trace.parameters[origin.name]
            value = typed(given[origin.name], parameter.hint, self._context.file)
        for key in origin.path:
            try:
                value = value[key]
            except (LookupError, TypeError):
                whose = "the result of" if origin.step else "the input"
                raise Failure(f"{whose} '{origin.name}' has no [{key!r}]") from None
        return value

    def _read_result(self, step: Step) -> Any:
        if not step.function:
            return exactly(self._order.outputs[step.id])
        outputs = self._outputs(step)
        if not step.items:
            return self._returned(outputs)
        indices = self._outputs(step.items)["value"]
        return [self._returned(outputs.get(str(index), {})) for index in indices]

    def _returned(self, outputs: dict[str, Any]) -> Any:
        """None for a task that was skipped, or was allowed to fail."""
        if "pickle" in outputs:
            return values.unpack(self._path(outputs["pickle"]))
        return outputs.get("value")

    def _outputs(self, step: Step) -> Any:
        if step.id not in self._order.outputs:
            raise Failure(f"the flow function did not pass it '{step.id}' when it was loaded")
        return json.loads(self._order.outputs[step.id])

    def _path(self, uri: str) -> Path:
        return Path(self._order.files, uri.partition(":///")[2])
