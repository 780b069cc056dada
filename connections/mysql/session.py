"""A connection for users' own SQL. It keeps the server's settings, as Connector/J does."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

from pymysql.constants import CLIENT, SERVER_STATUS

from ...config.errors import Failure, HeadraceError
from ...config.jdbc import Server
from ...engine.threads import in_thread, to_the_end
from .client import Client
from .results import PART_BYTES
from .script import READS, Script, Statement

KILL_SECONDS = 3
STRICT = "sql_mode=TRIM(LEADING ',' FROM CONCAT(@@sql_mode, ',STRICT_TRANS_TABLES'))"
"""Connector/J adds it too, so that a value which does not fit is an error."""


class Session(Client):
    flags = CLIENT.LOCAL_FILES | CLIENT.FOUND_ROWS
    server: Server
    zone: str | None = None
    """The one in which it shows a TIMESTAMP, if that is known."""

    @classmethod
    @asynccontextmanager
    async def opened(cls, server: Server) -> AsyncIterator[Self]:
        """On leaving, what is not committed is rolled back, and what still runs is killed."""
        session = cls(server, None)
        driver = await session._connect()
        try:
            yield session
        finally:
            if driver.closed:  # it was cut off in the middle of a statement
                await to_the_end(asyncio.create_task(_kill(server, driver.thread_id())))
            await session.quit()

    async def _set_up(self) -> None:
        own = self.server.session_variables.replace(";", ",")
        await self.run(f"SET NAMES utf8mb4, autocommit=1, completion_type=0, {STRICT}")
        if own:
            await self.run(f"SET {own}")
        await self._find_zone()

    async def _find_zone(self) -> None:
        ((name, system, ahead),) = await self.rows(
            "SELECT CAST(@@time_zone AS CHAR CHARSET utf8mb4), @@system_time_zone = 'UTC', "
            "TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()) LIMIT 1"
        )
        if name == "SYSTEM":
            name = "UTC" if system == "1" else self.server.server_timezone or ""
        self.zone = None
        if re.fullmatch(r"[-+]\d\d:\d\d", name):
            self.zone = "UTC" if name[1:] == "00:00" else name
        with suppress(KeyError, ValueError, OSError):
            if datetime.now(ZoneInfo(name)).utcoffset() == timedelta(seconds=int(ahead)):
                self.zone = name

    def _has(self, status: int) -> bool:
        return bool(self._driver and self._driver.server_status & status)

    @property
    def commits_each_statement(self) -> bool:
        return self._has(SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT) and not self._has(
            SERVER_STATUS.SERVER_STATUS_IN_TRANS
        )

    @property
    def backslashes(self) -> bool:
        return not self._has(SERVER_STATUS.SERVER_STATUS_NO_BACKSLASH_ESCAPES)

    async def statements(self, script: Script) -> list[Statement]:
        return await in_thread(script.statements, self.backslashes)

    async def execute(
        self, statement: Statement, exactly: bool = False
    ) -> AsyncGenerator[tuple[list[Any], list[bytes]], None]:
        """The fields and rows of its result, in parts. Nothing if it has no result."""
        self.check_escapes(statement)
        prepare = exactly and statement.verb in READS
        async with aclosing(self.stream(statement.text, PART_BYTES, prepare)) as parts:
            async for part in parts:
                yield part
        if statement.verb.startswith(("SET", "/*")) and "time_zone" in statement.text.lower():
            await self._find_zone()

    async def perform(self, statement: Statement) -> None:
        async for _ in self.execute(statement):
            pass

    def check_escapes(self, statement: Statement) -> None:
        if statement.backslashes != self.backslashes and "\\" in statement.text:
            raise Failure(
                "the SQL has turned NO_BACKSLASH_ESCAPES on or off, which changes what its "
                "backslashes mean; set sql_mode with sessionVariables in the URL instead"
            )

    async def without_transactions(self, statement: Statement) -> list[str]:
        """The tables that it names whose engine cannot roll back."""
        names = ", ".join(f"'{name}'" for name in statement.table_names) or "NULL"
        tables = await self.rows(
            "SELECT CAST(table_name AS CHAR) FROM information_schema.tables "
            "JOIN information_schema.engines USING (engine) "
            f"WHERE transactions <> 'YES' AND table_name IN ({names}) "
            f"AND table_schema IN (DATABASE(), {names})"
        )
        return [name for (name,) in tables]


async def _kill(server: Server, thread: int) -> None:
    """A server may not notice that its client is gone until the statement has ended."""
    killer = Session(server, None)
    with suppress(HeadraceError, TimeoutError):
        async with asyncio.timeout(KILL_SECONDS):
            await killer.run(f"KILL {thread}")
    await killer.quit()
