"""The CSV sink's side of the sink contract: its lock and its positions."""

import fcntl
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, BinaryIO, TypeVar

from ...config.errors import Outage
from ...engine import metrics
from ...engine.contracts import Advance, Claim, Context, Owner, Writer, Written
from ...engine.messages import Position
from ...engine.rows import Rows
from ...engine.threads import in_thread
from ...formats.sidecar import Sidecar, sidecar_of, sync_folder
from . import CsvSink
from .target import Target, open_target

T = TypeVar("T")


class CsvWriter(Writer):
    """In the sidecar, a position is `flow/sink/stream`: [offset, mark, epoch]."""

    _target: Target

    def __init__(self, sink: CsvSink, context: Context) -> None:
        self._sink, self._context = sink, context
        self._prefix = f"{context.flow.name}/{sink.name}/"
        self._lock: BinaryIO | None = None

    async def open(self) -> None:
        if not self._context.inspecting:
            await self._run(self._open)

    def _open(self) -> None:
        path = self._sink.path
        missing = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        for folder in missing:
            sync_folder(folder.parent)
        self._lock = sidecar_of(path).with_suffix(".lock").open("ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Outage(f"another sink or process is writing to {path}") from None
        self._target = open_target(self._sink)

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    async def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await in_thread(work, *arguments)
        except OSError as error:
            raise Outage(f"cannot write {self._sink.path}: {error.strerror or error}") from None

    @property
    def _stored(self) -> dict[str, Any]:
        return self._target.sidecar["positions"]

    async def positions(self) -> dict[Owner, dict[str, Position]]:
        found: dict[Owner, dict[str, Position]] = {}
        sidecar = await self._run(Sidecar, self._sink.path)
        for key, (offset, mark, _) in sidecar["positions"].items():
            flow, sink, stream = key.split("/", 2)
            found.setdefault(Owner(flow, sink), {})[stream] = Position(offset, mark)
        return found

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        claims = {}
        for stream, start in starts.items():
            offset, mark, epoch = self._stored.get(self._prefix + stream, (*start, 0))
            claims[stream] = Claim(start if reset else Position(offset, mark), epoch + 1)
        await self._store({self._prefix + s: [*at, epoch] for s, (at, epoch) in claims.items()})
        return claims

    async def adopt(self, previous: Owner) -> int:
        prefix = f"{previous.flow}/{previous.sink}/"
        old = {key: value for key, value in self._stored.items() if key.startswith(prefix)}
        await self._store(
            dict.fromkeys(old) | {self._prefix + k.removeprefix(prefix): v for k, v in old.items()}
        )
        return len(old)

    async def forget(self, streams: Collection[str]) -> None:
        await self._store(dict.fromkeys(self._prefix + stream for stream in streams))

    async def _store(self, positions: Mapping[str, Any]) -> None:
        await self._run(lambda: self._target.sidecar.update(positions=positions))

    async def write(self, rows: Rows, deletes: Rows) -> Written:
        return Written(await self._run(self._target.write, rows))

    async def commit(self, advances: Sequence[Advance]) -> None:
        for stream, epoch, start, _ in advances:
            offset, _, stored_epoch = self._stored.get(self._prefix + stream, (None, None, None))
            if (offset, stored_epoch) != (start, epoch):
                raise Outage(f"{stream} was taken over by another process, or reset")
        target, labels = self._target, (self._context.flow.name, self._sink.name)
        await self._run(
            target.commit, {self._prefix + a.stream: [*a.end, a.epoch] for a in advances}
        )
        metrics.GUARDED_CELLS.labels(*labels).inc(target.encoder.guarded)
        metrics.IGNORED_VALUES.labels(*labels).inc(target.matcher.ignored)
        target.encoder.guarded = target.matcher.ignored = 0

    async def abort(self) -> None:
        self._target = await self._run(open_target, self._sink)

    async def text_fields(self) -> frozenset[str]:
        return frozenset()

    async def idle(self, ending: bool) -> None:
        if not self._target.in_transaction:
            await self._run(self._target.rest, ending)
