"""The keys of the DuckDB tasks and of the query trigger."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from ...config.duckdb import MEMORY_BYTES, DuckDbConnection, DuckDbFile
from ...config.expressions import Rendered
from ...config.expressions.sql_tokens import DUCKDB
from ...config.model import Size, TimeZone, refuse
from ..databases.keys import QueryKeys
from ..databases.session import Session
from .reach import FileInReach, Reach


class DuckDbKeys(QueryKeys):
    dialect = DUCKDB
    example = "jdbc:duckdb:data/shop.duckdb"
    lacks = {"communityExtensions": "it loads no DuckDB extensions"}

    connection: DuckDbConnection | None = None
    """A name from `headrace.yaml`, or a URL. Without one, the database is new and in memory."""
    url: str | None = None
    """In place of `connection`: `jdbc:duckdb:` and the path of a file, or no path for memory."""
    username: str | None = None
    """It makes no difference: DuckDB has no logins."""
    password: str | None = Field(None, repr=False)
    """It makes no difference."""
    time_zone_id: TimeZone | None = None
    """The time zone of the session, by default UTC."""
    memory: Size = MEMORY_BYTES
    """For a database of the task's own, by default 1 GiB. A file has its connection's."""

    @classmethod
    def at_url(cls, url: str, context: Any) -> DuckDbFile | None:
        if not (found := re.fullmatch(r"(?is)(?:jdbc:)?duckdb:(.*)", url.strip())):
            raise ValueError(f"expected jdbc:duckdb: alone, or a URL such as {cls.example}")
        if found[1] in ("", ":memory:", "memory:"):
            return None
        return DuckDbFile.model_validate(Rendered(f"duckdb:{found[1]}"), context=context)

    def _require_place(self) -> None:
        if self.connection is not None and self.url is not None:
            refuse("give either 'connection' or 'url'")

    @property
    def file(self) -> DuckDbFile | None:
        """Once the expressions are rendered."""
        file: DuckDbFile | None = self._at_url or self.connection
        return file

    @asynccontextmanager
    async def session(
        self, reach: Reach | None = None, own: Path | None = None, spill: Path | None = None
    ) -> AsyncIterator[Session]:
        """`own` is where a database that has no connection lies, if not in memory."""
        from .session import Session

        reach = reach or Reach()
        async with (
            Session.opened(FileInReach.of(self.file, reach), self.only_reads)
            if self.file
            else Session.private(own, self.memory, reach, spill)
        ) as session:
            if self.time_zone_id:
                await session.run("SET SESSION TimeZone = ?", self.time_zone_id)
            yield session
