"""SQL over Kafka topics, files and database tables."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from ...config.model import Model
from .answer import Answer, Heading
from .options import Progress, QueryOptions, Reach

__all__ = ["Answer", "Heading", "Progress", "QueryOptions", "Reach", "check", "open_query"]


def check(sql: str) -> frozenset[str]:
    """The parameters that a query over topics needs. Raises `Invalid` if it can never run."""
    from .parsing import parse

    return parse(sql).parameters


@asynccontextmanager
async def open_query(
    sql: str,
    on: Model | None,
    reach: Reach,
    parameters: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> AsyncIterator[Answer]:
    """`on` is `QueryOptions`, a database's connection, or None for only what `reach` has.

    Entering reads the tables, as their columns are not known before. It can be cancelled at any
    point, and leaves no file behind. It raises `Invalid` for a wrong query, `Failure` for data that
    it cannot read or compute with, and `Outage`.
    """
    from .running import run

    async with run(sql, on, reach, parameters or {}, progress or Progress()) as answer:
        yield answer
