"""What a task's `from` holds."""

from collections.abc import Iterator
from typing import Any

from ..config.errors import Failure
from ..config.expressions import from_json
from ..engine.runs.job import Job
from . import ion
from .options import Unreadable


def rows_from(source: Any, job: Job) -> Iterator[Any]:
    """A row, a list of them, either as JSON, or the URI of a file of rows."""
    if isinstance(source, str) and source.lstrip().startswith(("[", "{")):
        source = from_json(source)
    if isinstance(source, str):
        with job.file(source).open("rb") as file:
            try:
                yield from ion.load(file)
            except Unreadable as error:
                raise Failure(f"from: record {error.line}: {error.cause}") from None
    else:
        yield from source if isinstance(source, list) else [source]
