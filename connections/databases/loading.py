"""What holds for a file that a task hands to a database as it is."""

from pathlib import Path

from ...config.errors import Failure
from ...formats.sidecar import dialect_of


def refuse_guarded(file: Path) -> None:
    """It reads the disk."""
    if (dialect := dialect_of(file)) and dialect.guarded:
        raise Failure(
            "the file has a ' before text that a spreadsheet would run, and that would be "
            "loaded too; write it with guardFormulas: false"
        )
