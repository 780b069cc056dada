"""Which file each row goes to, and when a file appears, in each of the three modes."""

import math
import time
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ...config.errors import Halt
from ...engine.rows import Faults, Rows, find_name
from ...formats.csv_encode import Encoder, Lines, Style
from ...formats.sidecar import Dialect
from . import CsvSink, Rotation
from .fields import Matcher
from .partitions import by_folder, folders_of
from .parts import Folder, Part
from .transaction import WHOLE, Transaction

CELLS_AT_ONCE = 1 << 25
"""Narrow rows grow wide in a file that has thousands of columns."""


class Target:
    """Making one returns the files to their last commit."""

    def __init__(self, sink: CsvSink) -> None:
        self._sink = sink
        style = Style(
            sink.field_separator,
            "\r\n" if sink.line_end == "crlf" else "\n",
            sink.header,
            sink.quote,
            sink.null_marker,
            sink.guard_formulas,
        )
        self.encoder, self.matcher = Encoder(style), Matcher(sink)
        self._folder = Folder(sink, self.encoder)
        self._files = Transaction(self._folder)
        self.sidecar = self._files.sidecar
        self._columns = self._first_columns()
        self._foreign = False
        self.in_transaction = False
        self._follow_settings()

    def _first_columns(self) -> list[str]:
        stored: list[str] = self.sidecar["target"].get("columns", [])
        listed = self._sink.columns
        if not listed or (self._sink.unknown_fields == "add" and _starts_with(stored, listed)):
            return stored
        return listed

    def _follow_settings(self) -> None:
        """No file may mix two ways of writing."""
        sink, files = self._sink, self._files
        dialect = Dialect(
            sink.field_separator,
            sink.null_marker,
            sink.guard_formulas,
            sink.header,
            sink.write_mode,
        ).stored()
        changed = self.sidecar["dialect"] != dialect
        before = len(files.parts)
        for key, part in list(files.parts.items()):
            if part.name != sink.path.name:
                if changed or not _starts_with(self._columns, part.columns):
                    files.publish_as_segment(key)
            elif changed:
                if sink.write_mode == "append" and sink.path.exists():
                    raise Halt(
                        f"{sink.path} was written with other CSV settings; "
                        "move it away, or change them back"
                    )
                del files.parts[key]
        if changed or len(files.parts) != before:
            files.commit(dialect=dialect)

    def write(self, rows: Rows) -> Faults:
        if not self.in_transaction:
            self.in_transaction = True
            self._begin()
        rule = self._sink.partition_by
        folders, faults = folders_of(rows, rule) if rule and len(rows) else (None, {})
        rows, faults = self.matcher.match(rows, self._columns, self._foreign, faults)
        step = CELLS_AT_ONCE // (len(self._columns) + len(rows.columns) + 1)
        for start in range(0, len(rows), step):
            some = rows.slice(start, start + step)
            self._encode(some, None if folders is None else folders.take(some.record))
        return faults

    def _encode(self, rows: Rows, folders: pa.Array | None) -> None:
        lines = self.encoder.lines(rows, self._columns)
        self._columns = lines.columns
        if folders is None:
            self._append(WHOLE, lines)
        else:
            for folder, indices in by_folder(folders):
                self._append(folder, lines.take(indices))

    def commit(self, positions: Mapping[str, Any]) -> None:
        self._publish()
        unchanged = self._columns == self.sidecar["target"].get("columns")
        self._files.commit(
            positions=positions, target={} if unchanged else {"columns": self._columns}
        )
        self.in_transaction = False

    def rest(self, ending: bool) -> None:
        """Between transactions. The target may now be changed by hand."""
        self._files.stop_writing()

    def _begin(self) -> None:
        """Before a transaction's first rows."""

    def _append(self, partition: str, lines: Lines) -> None:
        self._files.append(partition, lines)

    def _publish(self) -> None:
        """Say which files appear with this commit."""
        raise NotImplementedError


class Appended(Target):
    def _begin(self) -> None:
        files, part = self._files, self._files.parts.get(WHOLE)
        if part is None or self._folder.excess(part) != 0:
            known, ours = (part.columns, part.ours) if part else (self._columns, True)
            files.start_writing(part := self._folder.adopt(known, ours))
        elif not files.writing:
            files.start_writing(part)
        self._foreign = part is not None and not part.ours
        if part:
            added = [name for name in self._sink.columns or () if not find_name(name, part.columns)]
            self._columns = [*part.columns, *added]

    def _publish(self) -> None:
        if part := self._files.parts.get(WHOLE):
            self._files.publish_as_target(part)


class Replaced(Target):
    def _begin(self) -> None:
        self._previous_columns, self._columns = self._columns, self._sink.columns or []

    def _publish(self) -> None:
        if self.in_transaction:
            # Without any rows, the file keeps its header.
            self._columns = self._columns or self._previous_columns
            self._files.publish_as_target(self._files.open(WHOLE, self._columns))
            self._files.parts.clear()


class Segmented(Target):
    @property
    def _rotation(self) -> Rotation:
        return self._sink.rotate or Rotation()

    def _append(self, partition: str, lines: Lines) -> None:
        while len(lines):
            count = self._room(self._files.parts.get(partition), lines)
            part = self._files.append(partition, lines.slice(0, count))
            if part.size >= self._rotation.size or part.rows >= (self._rotation.rows or math.inf):
                self._files.publish_as_segment(partition)
            lines = lines.slice(count)

    def _room(self, part: Part | None, lines: Lines) -> int:
        """How many of the lines a segment takes. The one that reaches a limit is its last."""

        def size_after(count: int) -> int:
            taken = lines.slice(0, count)
            return self._folder.size_with(part, taken.columns_so_far) + taken.size

        most = len(lines)
        if self._rotation.rows:
            most = min(most, max(1, self._rotation.rows - (part.rows if part else 0)))
        if size_after(most) < self._rotation.size:
            return most
        return bisect_left(range(most), self._rotation.size, lo=1, key=size_after)

    def _publish(self) -> None:
        self._close_older_than(self._rotation.every)

    def rest(self, ending: bool) -> None:
        if self._close_older_than(-math.inf if ending else self._rotation.every):
            self._files.commit()

    def _close_older_than(self, seconds: float) -> bool:
        now = time.time()
        due = [key for key, part in self._files.parts.items() if now - part.opened >= seconds]
        for key in due:
            self._files.publish_as_segment(key)
        return bool(due)


def open_target(sink: CsvSink) -> Target:
    return {"append": Appended, "replace": Replaced, "segments": Segmented}[sink.write_mode](sink)


def _starts_with(names: list[str], first: list[str]) -> bool:
    return names[: len(first)] == first
