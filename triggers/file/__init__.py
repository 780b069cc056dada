"""The `file` trigger."""

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, nullcontext
from typing import Literal, Self

from pydantic import Field, model_validator

from ...config.flow import Flow
from ...config.model import Duration, ProjectPath, refuse
from ...engine.contracts import Context, Occasion, Reader, Trigger
from ...engine.messages import Messages, Position
from ...formats.options import ReadOptions
from ...state.files import Files


class FileTrigger(Trigger, ReadOptions):
    """Loads each file that matches a pattern, oldest first, once it is written. In a flow of tasks,
    each starts a run."""

    finite = True

    path: str = Field(min_length=1)
    """A glob, such as `incoming/*.csv` or `drop/**/*.json.gz`. Hidden and temporary names never
    match."""
    ready: Literal["settled", "renamed", "marker"] = "settled"
    """When a file is complete. `settled`: it has stopped changing. `renamed`: at once, as the
    sender renames it into place. `marker`: when `<name>.done` is written after it."""
    settle: Duration = 2
    """How long a file must stay unchanged; three times this if its last line is unfinished."""
    interval: Duration = Field(5, gt=0)
    """Between scans. Changes that the system reports are noticed sooner."""
    after: Literal["keep", "move", "delete"] | None = None
    """What to do with a file once every sink has committed it: by default `keep`, or `move`
    where `moveTo` is given."""
    move_to: ProjectPath | None = None
    """The folder to move files to. Nothing in it is overwritten."""
    all_or_nothing: bool = False
    """Commit each file in one piece, so that one which breaks off halfway leaves no rows."""
    duplicates: Literal["skip", "load"] = "skip"
    """What to do when the same records arrive again under the same name."""
    metadata: dict[str, Literal["path", "name", "line"]] = {}
    """Fields to add."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "://" in self.path:
            refuse("only local files are supported", "path")
        if (self.after == "move") != bool(self.move_to) and self.after is not None:
            refuse("after: move and moveTo go together", "after")
        return self

    @property
    def commits_whole(self) -> bool:
        return self.all_or_nothing

    def objection(self, flow: Flow) -> tuple[str, str] | None:
        of_records = (*ReadOptions.model_fields, "all_or_nothing", "metadata")
        if flow.tasks and (key := self._first_given(*of_records)):
            hint = "a run gets the whole file, as trigger.uri"
            return key, f"'{key}' is for a flow that has 'pipeline'; {hint}"
        return super().objection(flow)

    def occasions(self, messages: Messages, files: Files) -> Iterable[Occasion]:
        from .whole import occasions_in

        return occasions_in(messages, self, files)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Reader]:
        from .reader import FileReader
        from .watch import watching

        reader = FileReader(self, context)
        watch = watching(reader.folder, reader.changed, self.interval)
        with nullcontext() if context.once else watch:
            yield reader

    async def rewind(
        self, context: Context, streams: Collection[str], to: str
    ) -> dict[str, Position]:
        from .versions import generations, stream_name

        latest = {stream_name(name, max(numbers)) for name, numbers in generations(streams).items()}
        return dict.fromkeys(latest if to == "earliest" else (), Position(0))
