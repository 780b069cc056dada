"""Loading the files in a folder: scan, plan, claim, send, and clear away after the commit."""

import asyncio
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress

from ...config.errors import Outage
from ...engine import metrics
from ...engine.contracts import Context, Feed
from ...engine.messages import Messages, Position
from ...engine.threads import in_thread, iterate_in_thread
from ...formats.files import blame_file
from ...formats.options import Unreadable
from . import FileTrigger
from .aside import SetAside
from .content import Changed, Opener, open_content
from .folder import Folder, Found
from .plan import Held, Load, Planner
from .versions import generations, is_done, stream_name
from .whole import open_whole

FILES_PER_CLAIM = 1000
SMALL_FILE_BYTES = 32 << 10
SMALL_FILES_AT_ONCE = 250
RECHECK_SECONDS = 0.2


class FileReader:
    def __init__(self, trigger: FileTrigger, context: Context) -> None:
        self._trigger, self._once, self._status = trigger, context.once, context.status
        self._starts_runs = bool(context.flow.tasks)
        self._open: Opener = open_whole if self._starts_runs else open_content
        self.folder = Folder(trigger, context.root)
        self.changed = asyncio.Event()
        self._aside = SetAside(trigger.name, context)
        self._generations: defaultdict[str, set[int]] = defaultdict(set)
        self._sent: set[Found] = set()
        self._uncleared: dict[Found, tuple[str, int]] = {}
        """Sent files, with the stream and the offset at which each is wholly committed."""
        self._waiting = 0

    async def run(self, feed: Feed) -> None:
        self._generations = generations(each for own in feed.positions().values() for each in own)
        self._sent.clear()
        self._uncleared.clear()
        new = await self._scan()
        at_start = {file.name for file in new}
        while True:
            await self._take_complete(new, feed)
            settling = self._trigger.ready != "marker" and any(map(self._is_new, new))
            if self._once and not settling:
                return
            await asyncio.sleep(RECHECK_SECONDS)
            if not settling:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.changed.wait(), self._trigger.interval)
            new = [file for file in await self._scan() if file.name in at_start or not self._once]

    def _is_new(self, file: Found) -> bool:
        return file not in self._sent and file not in self._aside

    async def _scan(self) -> list[Found]:
        """The files that have not been dealt with."""
        self.changed.clear()
        try:
            found = await in_thread(self.folder.scan)
        except FileNotFoundError:
            self._status.warn(f"the folder {self.folder.base} does not exist yet")
            found = []
        except OSError as error:
            raise Outage(f"cannot list {self.folder.base}: {error.strerror}") from None
        self._sent.intersection_update(found)
        self._aside.keep_only(found)
        return list(filter(self._is_new, found))

    async def _take_complete(self, files: list[Found], feed: Feed) -> None:
        self._waiting = len(files)
        self._status.polled(self._trigger.name, self._waiting + len(self._uncleared))
        complete = await in_thread(self.folder.complete, files)
        for first in range(0, len(complete), FILES_PER_CLAIM):
            some = complete[first : first + FILES_PER_CLAIM]
            loads = await self._plan(some, feed)
            self._waiting -= len(some) - len(loads)
            starts = await self._claim(loads, feed) if loads else {}
            for n in range(0, len(loads), SMALL_FILES_AT_ONCE):
                await self._load_run(loads[n : n + SMALL_FILES_AT_ONCE], starts, feed)

    async def _load_run(
        self, loads: Sequence[Load], starts: Mapping[str, Position], feed: Feed
    ) -> None:
        """Small files are read together and sent without a pause, so that they share a batch."""
        reading = (self._read_if_small(load, starts[load.stream], feed) for load in loads)
        for load, messages in zip(loads, await in_thread(list, reading), strict=True):
            if messages:
                await feed.send(messages)
                self._note_sent(load, messages.end.offset)
            else:
                await self._load(load, starts[load.stream], feed)
            self._waiting -= 1

    def _read_if_small(self, load: Load, start: Position, feed: Feed) -> Messages | None:
        """None also if anything is wrong with it: `_load` then says what."""
        if load.file.stamp.size > SMALL_FILE_BYTES or is_done(start) or self._in_one_piece(feed):
            return None
        with suppress(Changed, Unreadable, OSError), self._open(load.file, self._trigger) as file:
            messages = next(file.messages(load.stream, start, False))
            if is_done(messages.end) and messages.nbytes <= SMALL_FILE_BYTES:
                return messages
        return None

    def _in_one_piece(self, feed: Feed) -> bool:
        return self._starts_runs or self._trigger.all_or_nothing or bool(feed.whole_sinks)

    async def _plan(self, files: Sequence[Found], feed: Feed) -> list[Load]:
        """The loads that need a claim."""

        def plan(file: Found) -> Load | Held | None:
            try:
                known = self._generations[file.name]
                return Planner(file, known, self._trigger, feed, self._status, self._open).plan()
            except Changed:
                return None
            except OSError as error:
                return Held(blame_file(file.name, error))
            except Held as reason:
                return Held(
                    f"{reason}. To load all of it again, stop the flow and run: headrace "
                    f"positions reset {self._status.flow} --stream {shlex.quote(file.name)}"
                )

        await feed.drain()
        loads = []
        for file, planned in zip(files, await in_thread(list, map(plan, files)), strict=True):
            if isinstance(planned, Held):
                await self._aside.add(file, str(planned))
            elif planned and planned.news == "unchanged":
                self._note_sent(planned, 0)
            elif planned:
                self._report(planned)
                loads.append(planned)
        return loads

    def _report(self, load: Load) -> None:
        status, name = self._status, load.file.name
        if load.news == "duplicate":
            status.log.info("skipped %s: its records are already loaded", name)
        elif load.news == "changed":
            outcome = "starting another run" if self._starts_runs else "loading what is new"
            status.log.warning("%s has changed since it was loaded; %s", name, outcome)
            metrics.CHANGED_FILES.labels(status.flow, self._trigger.name).inc()

    async def _claim(self, loads: Sequence[Load], feed: Feed) -> dict[str, Position]:
        # Claiming the version before withdraws the dead letters that it never got to commit.
        before = (stream_name(load.file.name, load.generation - 1) for load in loads)
        earlier = [each for each in before if all(each in own for own in feed.positions().values())]
        starts = await feed.claim(
            {**dict.fromkeys(earlier, Position(0)), **{load.stream: load.starts for load in loads}}
        )
        for load in loads:
            self._generations[load.file.name].add(load.generation)
        await self._aside.withdraw_letters(load.file for load in loads)
        return starts

    async def _load(self, load: Load, start: Position, feed: Feed) -> None:
        try:
            end = start if is_done(start) else await self._send(load, start, feed)
        except Changed:
            pass
        except Unreadable as error:
            await self._break_off(load, str(error), error.line, feed)
        except OSError as error:
            await self._break_off(load, blame_file(load.file.name, error), 0, feed)
        else:
            self._note_sent(load, end.offset)

    async def _send(self, load: Load, start: Position, feed: Feed) -> Position:
        in_one_piece = self._in_one_piece(feed)
        async with feed.exclusive() if in_one_piece else nullcontext():
            with self._open(load.file, self._trigger) as content:
                parts = content.messages(load.stream, start, in_one_piece)
                async for messages in iterate_in_thread(parts):
                    await feed.send(messages)
                    if is_done(messages.end):
                        break
        return messages.end

    async def _break_off(self, load: Load, cause: str, line: int, feed: Feed) -> None:
        await feed.drain()
        outcome = (
            "It has started no run" if self._starts_runs else "None of its records is committed"
        )
        if count := feed.committed(load.stream):
            outcome = (
                f"{count:,} of its records are committed; once it is mended, loading goes on "
                "after them"
            )
        await self._aside.add(load.file, f"{cause}. {outcome}", line)

    def _note_sent(self, load: Load, end: int) -> None:
        self._sent.add(load.file)
        self._uncleared[load.file] = load.stream, end

    async def acknowledge(self, feed: Feed) -> None:
        committed = [
            file for file, (stream, end) in self._uncleared.items() if feed.committed(stream) >= end
        ]
        if committed and (self._trigger.move_to or self._trigger.after == "delete"):
            committed = await in_thread(list, filter(self._clear, committed))
        for file in committed:
            self._uncleared.pop(file, None)
        self._status.lagging(self._trigger.name, self._waiting + len(self._uncleared))

    def _clear(self, file: Found) -> bool:
        try:
            self.folder.clear(file)
        except OSError as error:
            warning = f"{file.name} is loaded, but cannot be cleared away: {error.strerror}"
            self._status.warn(warning, topic="clear")
            return False
        return True
