"""What a query is asked with. Importing this loads nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..kafka.options import RecordOptions

MEMORY_BYTES = 256 << 20


class QueryOptions(RecordOptions):
    """A cluster, and how its topics are read."""

    skip_undecodable: bool = False
    """Skip and count a record that cannot be decoded. By default it fails the query."""
    tombstones: Literal["skip", "keep"] = "skip"
    """With `keep`, a tombstone or a delete event is a row that has only the fields of its key, and
    `_deleted` is true for it."""


@dataclass(frozen=True)
class Reach:
    """What a query may use beside its own connection."""

    root: Path = Path()
    """Where the relative paths of files start."""
    connections: Mapping[str, Any] = field(default_factory=dict)
    """By name, for `shop.customers`."""
    allowed_paths: list[Path] | None = field(default_factory=list)
    """The folders beside `root` whose files it may read. None allows any file."""
    scratch: Path | None = None
    """Where records wait on disk. By default, the system's folder for temporary files."""
    memory_bytes: int = MEMORY_BYTES
    """Beyond this, sorting, grouping and joining spill to disk."""
    private: list[Path] | None = None
    """If given, it reads only files that are named as data and not hidden, and none of these."""


@dataclass
class Progress:
    """A query counts here as it goes. Read it at any time."""

    total: int = 0
    """How many offsets it has to go through, at most. 0 until that is known."""
    done: int = 0
    """Of those."""
    fetched: int = 0
    """The records that it took from topics."""
    nbytes: int = 0
    """Of those."""
    skipped: int = 0
    """The records that could not be decoded."""
    first_skipped: str = ""
    """Where one of the first of those is, and why."""
    tombstones: int = 0
    """The tombstones and delete events that it left out."""
    rows: int = 0
    """Of the answer, so far."""
    guarded: int = 0
    """The cells of CSV that were kept from being run as formulas."""
