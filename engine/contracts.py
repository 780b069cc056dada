"""What a plugin is: a frozen model with one `open()`.

Retries, batching, skipping, dead letters and metrics belong to the engine. A plugin raises
`Outage` when something outside is unavailable, and `Halt` when only a person can make it safe to
go on. Either closes the stages, and the flow starts again from its sinks' positions.
"""

from abc import abstractmethod
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from pydantic import Field, model_validator

from ..config.errors import HeadraceError, Outage
from ..config.expressions import from_json
from ..config.flow import Flow
from ..config.model import Labels, Value, refuse
from ..config.plugins import AnyCondition, Plugin
from ..config.settings import Settings
from .messages import Decoder, Messages, Position

if TYPE_CHECKING:
    from aiohttp.web import BaseRequest, StreamResponse

    from ..state.files import Files
    from ..state.inbox import Idempotency, Inbox
    from ..state.store import Store
    from .batch import Origin
    from .ledger import Transaction
    from .rows import Faults, Rows  # Arrow would slow down the check of every flow
    from .runs.starter import Starter
    from .status import Status


Endpoint = Callable[["BaseRequest", str | None], Awaitable["StreamResponse"]]
"""From a request, and the key in its URL if it came to Kestra's."""
UNKNOWN_WEBHOOK = "no flow of that name has a webhook with that key"


class Restart(Outage):
    """Nothing is wrong, but what is not committed has to be read again."""


class BadData(HeadraceError):
    """The input is at fault, so trying again would not help. It becomes a dead letter."""


@dataclass(frozen=True)
class Context:
    """What a running flow lends its plugins."""

    flow: Flow
    root: Path
    settings: Settings
    store: "Store"
    status: "Status"
    once: bool = False
    """Take what is waiting, then end."""
    inspecting: bool = False
    """Sinks are opened only to read their positions, perhaps while the service writes to them."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """What a source's expressions can use beside its event: `inputs`, for one."""
    starter: "Starter | None" = None
    """In a flow of tasks."""
    inboxes: "dict[str, Inbox]" = field(default_factory=dict)
    """By trigger. They outlive a reload of the flow."""
    witness: "Witness | None" = None


class Witness(Protocol):
    async def __call__(self, sink: str, transaction: "Transaction", final: bool) -> None:
        """Called after each write. If it is the `final` one, the commit waits for this."""


# Triggers


class Feed(Protocol):
    """A trigger's way into the pipeline. It lasts until the first failure."""

    sinks: frozenset[str]
    whole_sinks: frozenset[str]
    """The sinks that need an input whole: they replace, or follow SQL over all of it."""
    replacing_sinks: frozenset[str]

    def positions(self) -> Mapping[str, Mapping[str, Position]]:
        """What each sink has committed, by sink and stream."""

    async def claim(
        self, starts: Mapping[str, Position | Mapping[str, Position]], reset: bool = False
    ) -> dict[str, Position]:
        """Take streams over from whoever had them, and return where to read each from.

        A sink with no position starts at the one given, for all or by sink. With `reset`, every
        sink does.
        """

    async def send(self, messages: Messages) -> None:
        """Waits while the pipeline is full. `start` must be the stream's previous `end`.

        The pieces of one input must be sent inside `exclusive`.
        """

    def exclusive(self) -> AbstractAsyncContextManager[None]:
        """Hold other triggers back, while an input that commits in one piece is sent.

        If its last piece has not been sent by the end, it is rolled back.
        """

    def committed(self, stream: str) -> int:
        """The offset below which every sink has committed a claimed stream."""

    async def forget(self, streams: Collection[str]) -> None:
        """Remove every sink's position in streams that will never be read again."""

    async def drain(self) -> None:
        """Wait until the sinks have taken all that was sent."""


class Reader(Protocol):
    async def run(self, feed: Feed) -> None:
        """Claim streams and send their messages, until cancelled or, with `once`, done.

        It is called again, with a new feed, after each failure.
        """

    async def acknowledge(self, feed: Feed) -> None:
        """Act on what is committed: prune, move files, tell Kafka. Called now and then."""


class Occasion(NamedTuple):
    """An event that is to start a run."""

    variables: dict[str, Any]
    """What the run sees as `trigger`."""
    run_id: str | None = None
    """Given where the run already has files."""
    key: "Idempotency | None" = None
    """No second run starts for the same key."""
    refusal: str | None = None
    """Why the event cannot be used. The run is stored, and fails with this."""
    depth: int = 0
    """How many runs, each started by the last, have led to this one."""


class Watched(NamedTuple):
    flow: str
    trigger: str | None = None


class Condition(Plugin):
    @property
    def needs_run(self) -> bool:
        """It tests another flow's run."""
        return False

    @abstractmethod
    def holds(self, variables: Mapping[str, Any]) -> bool:
        """Whether an event starts a run. Its fields are `variables["trigger"]`."""


class Trigger(Plugin):
    nested = frozenset({"conditions"})
    templates = frozenset({"inputs", "labels"})

    disabled: bool = False
    """A disabled trigger is left out."""
    conditions: list[AnyCondition] = []
    """In a flow of tasks: an event starts a run only if all of these hold."""
    inputs: dict[str, Value] = {}
    """In a flow of tasks: the run's inputs."""
    labels: Labels = {}
    """In a flow of tasks: labels for the run."""

    takes_requests: ClassVar[bool] = False
    """It has an `endpoint`."""
    finite: ClassVar[bool] = False
    """Its streams end, so that a stage may wait for all of one."""
    follows_runs: ClassVar[bool] = False
    """Its events are other flows' runs."""
    exclusive: ClassVar[bool] = True
    """Only one process in a project may run it."""

    @abstractmethod
    def open(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        """What is set up here outlives failures of the pipeline. It must not wait for a server."""

    @property
    def commits_whole(self) -> bool:
        """The flow asks for each of its inputs to commit in one piece."""
        return False

    @property
    def caveat(self) -> str | None:
        """A limit of the guarantee that `headrace check` should mention."""
        return None

    @property
    def overlaps(self) -> bool:
        """One of its runs may start before the last has ended."""
        return True

    @property
    def watched(self) -> list[Watched]:
        """The other flows that it names."""
        return []

    def queue_in(self, flow: Flow) -> str | None:
        """The inbox that it reads even in a flow of tasks."""
        return None

    def conditions_hold(self, variables: Mapping[str, Any]) -> bool:
        return all(isinstance(c, Condition) and c.holds(variables) for c in self.conditions)

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        """A key that cannot work in this kind of flow, and why."""
        for key in ("conditions", "inputs", "labels"):
            if flow.pipeline and getattr(self, key):
                return key, f"'{key}' is for the trigger of a flow that has 'tasks'"
        for each in self.conditions:
            if isinstance(each, Condition) and each.needs_run and not self.follows_runs:
                return "conditions", f"{each.type} tests a run, so it is for a 'flow' trigger"
        return None

    def _first_given(self, *names: str) -> str | None:
        """The key of the first of these fields that the flow sets."""
        given = (name for name in names if name in self.model_fields_set)
        return next((type(self).model_fields[name].alias or name for name in given), None)

    def occasions(self, messages: Messages, files: "Files") -> Iterable[Occasion]:
        """In a flow of tasks: the events in what the reader sent. It runs in a thread."""
        return [Occasion(from_json(record)) for record in messages.records]

    def endpoint(self, context: Context) -> "Endpoint | None":
        """What answers `POST /hooks/<flow>`, whether or not the pipeline is running."""
        return None

    async def rewind(
        self, context: Context, streams: Collection[str], to: str
    ) -> dict[str, Position]:
        """The positions that `headrace positions reset --to` means, given the streams on record."""
        return {}

    async def before_reset(self, context: Context, starts: Mapping[str, Position]) -> None:
        """Forget whatever else would keep it from going on from these positions."""


# Sources


class Block(NamedTuple):
    """Some of the records that a source reads."""

    decoder: Decoder
    records: Sequence[Any]
    place: str
    numbers: Sequence[int]
    cursor: str | None = None
    """Where the next read should start, if this block is the last."""


class Fetcher(Protocol):
    def read(self, variables: Mapping[str, Any], cursor: str) -> AsyncGenerator[Block, None]:
        """Read for one event. It all commits in one piece, with the last cursor yielded.

        `BadData` makes the event a dead letter.
        """


class Source(Plugin):
    @property
    def incremental(self) -> bool:
        """It yields a cursor."""
        return False

    @abstractmethod
    def open(self, context: Context) -> AbstractAsyncContextManager[Fetcher]: ...


# Transforms


class Transformer(Protocol):
    async def refresh(self) -> None:
        """Called before each batch, to fetch what `apply` needs from outside."""
        return

    def interrupt(self) -> None:
        """Have the work in its thread end soon, if it can. Its outcome is not used."""
        return

    def apply(self, rows: "Rows") -> "tuple[Rows, Faults]":
        """Runs in a thread. Each row returned keeps the `record` of the row that it came from.

        If it raises `BadData`, the engine halves the rows until it has found the bad ones.
        """


class Gatherer(Transformer, Protocol):
    """A transformer that needs its whole input. `apply` keeps the rows and returns none."""

    def finish(self) -> Iterator["Rows"]:
        """The result, after which it is empty again. Each step runs in a thread."""

    def discard(self) -> None: ...


@dataclass(frozen=True)
class Inference:
    """What a transform knows about its input's types beyond the values."""

    ranks: dict[str, int]
    """How far each field's type has widened. The engine stores what is put here."""
    text_fields: frozenset[str]
    """The fields that the flow declares as text, or that a table further on holds as text."""


class Transform(Plugin):
    @property
    def needs_whole_input(self) -> str | None:
        """The reason, if so. `open` then gives a `Gatherer`."""
        return None

    @property
    def computed_fields(self) -> frozenset[str]:
        """The fields whose values it is known to make or change, in lower case."""
        return frozenset()

    @abstractmethod
    def open(
        self, context: Context, inference: Inference
    ) -> AbstractAsyncContextManager[Transformer]: ...


class Fork(Plugin):
    """A stage that copies rows into branches. The stages after it still get them all."""

    @abstractmethod
    def forks(self) -> Iterable[tuple[Transform | None, Sequence[Plugin]]]:
        """For each branch, the filter at its start and its stages."""


# Sinks


class Owner(NamedTuple):
    flow: str
    sink: str


class Claim(NamedTuple):
    position: Position
    epoch: int


class Advance(NamedTuple):
    """A compare-and-set of one stream's position."""

    stream: str
    epoch: int
    start: int
    end: Position


class Written(NamedTuple):
    faults: "Faults"
    """By row. The deletes are numbered after the rows."""
    skipped: int = 0
    """Rows that the flow asked to leave out."""


class Writer(Protocol):
    """One target. Calls never overlap. Closing it rolls back what was not committed."""

    async def positions(self) -> dict[Owner, dict[str, Position]]:
        """Every position that the target holds, whoever wrote it."""

    async def claim(self, starts: Mapping[str, Position], reset: bool) -> dict[str, Claim]:
        """Raise each stream's epoch, durably, so that its last owner cannot commit.

        A stream without a position gets the one given. With `reset`, each does.
        """

    def expect(self, origin: "Origin") -> None:
        """The records that the rows of the next `write` come from."""
        return

    async def write(self, rows: "Rows", deletes: "Rows") -> Written:
        """Apply rows and deletes in the order of their records, except the bad ones.

        Nothing lasts until `commit`.
        """

    async def write_early(self, rows: "Rows", ahead: "Rows") -> Written | None:
        """`write`, while another writer has yet to commit the rows `ahead`. Only with `overlaps`.

        None, with no transaction left open, if the outcome could depend on which goes first.
        """
        return None

    async def complete(self) -> None:
        """In a sink that replaces: the snapshot is all written, and is to be committed.

        `BadData` refuses it. `abort` follows, and then a commit of the positions alone.
        """
        return

    async def commit(self, advances: Sequence[Advance]) -> None:
        """Make the writes and the positions durable together.

        Raises `Outage` if an epoch or a start is not the one stored.
        """

    async def abort(self) -> None:
        """Undo the writes since the last commit."""

    async def adopt(self, previous: Owner) -> int:
        """Take over another owner's positions, and return how many there were."""

    async def forget(self, streams: Collection[str]) -> None:
        """Remove this owner's positions in streams that will never be read again, durably."""

    async def text_fields(self) -> frozenset[str]:
        """The fields that the target's own definition makes text."""

    async def idle(self, ending: bool) -> None:
        """Called each second without work, and once when the flow ends cleanly."""


class Tolerance(NamedTuple):
    """What a snapshot may be like, and still replace the rows of a target."""

    empty: bool = False
    bad_rows: int = 0


class Sink(Plugin):
    guarantee: ClassVar[str]
    overlaps: ClassVar[bool] = False
    """It may be opened twice, and one writer may `write_early`."""
    can_abort: ClassVar[bool] = True
    """If not, each `write` lasts at once."""

    @property
    @abstractmethod
    def target(self) -> str:
        """What it writes to, for people. It holds no secret."""

    @property
    def promise(self) -> str:
        """Its `guarantee`, as its own settings make it."""
        return self.guarantee

    @property
    def replaces(self) -> bool:
        """Each commit replaces all that the target held."""
        return False

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance()

    @property
    def delete_key(self) -> Sequence[str]:
        """The fields by which it deletes. Without any, tombstones are filtered."""
        return ()

    @property
    def order_matters(self) -> bool:
        """A replayed row could overwrite a newer one."""
        return False

    @abstractmethod
    def open(self, context: Context) -> AbstractAsyncContextManager[Writer]: ...


class ReplacingSink(Sink):
    """A sink that has a `mode: replace`."""

    allow_empty: bool = False
    """With `mode: replace`: a snapshot without rows empties the target. Otherwise it is refused,
    and the old rows stay."""
    max_bad_rows: int = Field(0, ge=0)
    """With `mode: replace`: how many dead letters a snapshot may have. With more it is refused,
    and the old rows stay."""

    @model_validator(mode="after")
    def _check_tolerance(self) -> Self:
        if self.tolerance != Tolerance() and not self.replaces:
            key = "allowEmpty" if self.allow_empty else "maxBadRows"
            refuse(f"{key} needs mode: replace", key)
        return self

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.allow_empty, self.max_bad_rows)
