"""One connection to PostgreSQL, with our session settings."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any

import asyncpg
from asyncpg import exceptions

from ...config.errors import Halt, Outage
from ...config.expressions.sql_tokens import POSTGRES
from ...config.postgres import PostgresServer
from ...engine.threads import in_thread, to_the_end
from .errors import ServerError, translated
from .messages import Field, overheard

STATEMENT_SECONDS = 120
CLOSE_SECONDS = 3
UPLOAD_BYTES = 256 << 10
KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
PREFERENCES = {"prefer-standby": ["standby", "any"]}
SPELLINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
}
"""How values are written. A server, a database or a role may have been given others."""
DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    exceptions.InternalClientError,
    OSError,
)


identifier = POSTGRES.quoted


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def row_count(status: str) -> int:
    """From the likes of `COPY 3` and `INSERT 0 3`."""
    last = status.rpartition(" ")[2]
    return int(last) if last.isdigit() else 0


async def _in_parts(pieces: list[bytes | memoryview]) -> AsyncIterator[bytes | memoryview]:
    for piece in pieces:
        for start in range(0, len(piece), UPLOAD_BYTES):
            yield piece[start : start + UPLOAD_BYTES]


def _keep_alive(connection: socket.socket) -> None:
    """A statement may be silent for hours. A host that is gone is noticed in a minute."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Client:
    """It connects on first use, and after `close`. It never reconnects by itself."""

    def __init__(
        self,
        server: PostgresServer,
        settings: Mapping[str, str] | None = None,
        seconds: float | None = STATEMENT_SECONDS,
    ) -> None:
        self.server = server
        self._settings = {**SPELLINGS, **(settings or {})}
        self._seconds = seconds
        """How long the server may stay silent in a statement."""
        self._driver: asyncpg.Connection | None = None
        self.last_used = 0.0
        self.copied = 0

    @property
    def in_transaction(self) -> bool:
        return bool(self._driver and self._driver.is_in_transaction())

    def close(self) -> None:
        if self._driver:
            self._driver.terminate()
        self._driver = None

    async def quit(self) -> None:
        """Close, and have the server stop a statement that was cut off."""
        if self._driver:
            with suppress(*DRIVER_ERRORS):
                await to_the_end(asyncio.create_task(self._driver.close(timeout=CLOSE_SECONDS)))
        self.close()

    async def run(self, sql: str, *values: Any, patient: bool = False) -> int:
        """The number of rows that the last statement touched. With values, there is only one."""
        driver = await self.driver()
        with self._failures():
            async with asyncio.timeout(None if patient else self._seconds):
                return row_count(await driver.execute(sql, *values))

    async def fetch(self, sql: str, *values: Any) -> Sequence[Any]:
        driver = await self.driver()
        with self._failures():
            async with asyncio.timeout(self._seconds):
                rows: Sequence[Any] = await driver.fetch(sql, *values)
                return rows

    async def describe(self, sql: str) -> list[Field]:
        """The fields of one statement's result, without running it."""
        driver = await self.driver()
        with self._failures(), overheard(driver) as answer:
            async with asyncio.timeout(self._seconds):
                await driver._protocol.prepare("", sql, None, record_class=asyncpg.Record)
        return answer.fields()

    async def fetch_text(self, sql: str) -> list[list[str | None]]:
        """A whole result, of a statement that COPY does not take."""
        with overheard(await self.driver()) as answer:
            await self.run(sql)
        return answer.rows() if answer.is_small else await in_thread(answer.rows)

    async def copy_in(self, sql: str, data: list[bytes | memoryview] | AsyncIterator[bytes]) -> int:
        driver = await self.driver()
        parts = _in_parts(data) if isinstance(data, list) else data
        with self._failures():
            async with asyncio.timeout(self._seconds):
                return row_count(await driver._copy_in(sql, parts, None))

    async def copy_out(self, sql: str) -> AsyncGenerator[bytes, None]:
        """Whole rows, in parts. The server waits while we do. Sets `copied` at the end."""
        driver = await self.driver()
        parts: asyncio.Queue[bytes] = asyncio.Queue(1)

        async def receive() -> None:
            try:
                self.copied = row_count(await driver._copy_out(sql, parts.put, None))
            except Exception:
                await parts.put(b"")
                raise
            await parts.put(b"")

        async def next_part() -> bytes:
            with self._failures():
                async with asyncio.timeout(self._seconds):
                    part = await parts.get()
                if not part:
                    await receiving
                return part

        receiving = asyncio.create_task(receive())
        try:
            while part := await next_part():
                yield part
        finally:
            receiving.cancel()
            await to_the_end(asyncio.gather(receiving, return_exceptions=True))

    async def driver(self) -> asyncpg.Connection:
        if self._driver is None:
            self._driver = await self._connect()
            try:
                _keep_alive(self._driver._transport.get_extra_info("socket"))
                await self._set_up()
            except BaseException:
                self.close()
                raise
        return self._driver

    async def _connect(self) -> asyncpg.Connection:
        """The hosts are tried here: the driver would spend all its time on one that is silent."""
        if not self.server.login[0]:
            raise Halt(f"PostgreSQL at {self.server}: the connection names no user")
        context = await in_thread(self.server.ssl_context)
        wanted = self.server.target_session_attrs
        *others, last = product(PREFERENCES.get(wanted, [wanted]), self.server.addresses)
        for kind, address in others:
            with suppress(Outage):
                return await self._connect_to(address, kind, context)
        return await self._connect_to(last[1], last[0], context)

    async def _connect_to(
        self, address: tuple[str, int], kind: str, context: ssl.SSLContext | None
    ) -> asyncpg.Connection:
        """Every parameter is given, or the driver would look for it in the environment."""
        server, (user, password) = self.server, self.server.login
        startup = {"application_name": server.application_name, "options": server.options}
        with self._failures():
            return await asyncpg.connect(
                host=address[0],
                port=address[1],
                user=user,
                password=password,
                database=server.database or user,
                ssl=context or False,
                direct_tls=False,
                target_session_attrs=kind,
                krbsrvname="postgres",
                gsslib="gssapi",
                server_settings={name: value for name, value in startup.items() if value},
                timeout=server.connect_timeout,
                statement_cache_size=0,  # a kept plan fails once its table has changed
            )

    async def _set_up(self) -> None:
        path = {"search_path": self.server.search_path} if self.server.search_path else {}
        pairs = (self._settings | path).items()
        calls = (f"set_config({literal(name)}, {literal(value)}, false)" for name, value in pairs)
        await self.run(f"SELECT {', '.join(calls)}")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except DRIVER_ERRORS as error:
            failure: Outage = translated(self.server, error)
            if self._driver and not isinstance(failure, ServerError):
                # The dead driver stays, so that a transaction cannot go on over a new connection.
                self._driver.terminate()
            raise failure from None
        finally:
            self.last_used = time.monotonic()
