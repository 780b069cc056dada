"""What `connection(…)` does. It imports much, so it is loaded only for flows that use it."""

import asyncio
import math
from collections.abc import Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
from pymysql.constants import FIELD_TYPE

from ..config import types
from ..config.connection import Connection
from ..config.errors import Failure, suggest
from ..config.expressions import ExpressionError
from ..config.expressions.sql import bind_parameters, split_statements
from ..connections.mysql.client import Client
from ..connections.mysql.packets import cells_by_field
from ..connections.mysql.results import PART_BYTES, WAIT_SECONDS, to_rows
from ..engine.native import to_arrow
from .runtime import running

T = TypeVar("T")
MAX_DECIMAL_DIGITS = 76
MOMENTS = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)


def query(name: str, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
    server, statements = _server(name), _bound(sql, parameters)
    if len(statements) != 1:
        raise Failure("query() takes one statement")
    return _wait(_query(server, statements[0]))


def execute(name: str, sql: str, many: Iterable[Mapping[str, Any]]) -> int:
    return _wait(_execute(_server(name), [each for one in many for each in _bound(sql, one)]))


def _server(name: str) -> Connection:
    if running.context is None:
        raise Failure("a connection is used in a task, while it runs")
    if name not in running.connections:
        raise Failure(
            f"headrace.yaml has no connection '{name}'; {suggest(name, running.connections)}"
        )
    if (server := Connection.model_construct(**running.connections[name])).kind != "mysql":
        raise Failure(f"the connection '{name}' is not to MySQL or MariaDB")
    return server


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """In a thread, since an async task's own has a loop already."""
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, work)
    if error := outcome.exception():
        raise error.with_traceback(None) from None
    return outcome.result()


async def _query(server: Connection, sql: str) -> pa.Table:
    tables = []
    with closing(Client(server, WAIT_SECONDS)) as client:
        await client.run("SET SESSION TRANSACTION READ ONLY")
        async with aclosing(client.stream(sql, PART_BYTES)) as parts:
            async for fields, packets in parts:
                tables.append(_table(fields, packets))
        await client.quit()
    return pa.concat_tables(tables) if tables else pa.table({})


def _table(fields: list[Any], packets: list[bytes]) -> pa.Table:
    """A column's type depends on its declaration alone, never on its values."""
    columns, arrays = to_rows(fields, packets).columns, {}
    raw = cache(lambda: cells_by_field(fields, packets))
    for index, field in enumerate(fields):
        column = columns[name := field.name]
        if field.type_code == FIELD_TYPE.JSON:
            texts = pa.array(raw()[index], pa.binary()).cast(pa.string())
            arrays[name] = pa.ExtensionArray.from_storage(pa.json_(), texts)
        elif column.type is types.NUMBER:
            arrays[name] = column.values.cast(pa.decimal256(MAX_DECIMAL_DIGITS, field.scale))
        elif field.type_code in MOMENTS and column.type is types.TEXT:
            raise Failure(
                f"the column '{name}' holds a date that does not exist, such as 0000-00-00; "
                "select it with CAST(… AS CHAR)"
            )
        else:
            arrays[name] = to_arrow(column.values, column.type)
    return pa.table(arrays)


async def _execute(server: Connection, statements: list[str]) -> int:
    changed = 0
    with closing(Client(server, WAIT_SECONDS)) as client:
        await client.run("SET autocommit=0")
        for statement in statements:
            results = await client.run(statement, seconds=None)
            changed += sum(each.affected for each in results if not each.rows)
        await client.run("COMMIT", seconds=None)
        await client.quit()
    return changed


def _bound(sql: str, parameters: Mapping[str, Any]) -> list[str]:
    if not isinstance(parameters, Mapping):
        raise Failure("parameters go by name: write :day in the SQL, and pass {'day': …}")
    try:
        plain = {name: _plain(name, value) for name, value in parameters.items()}
        return split_statements(bind_parameters(sql, plain))
    except ExpressionError as error:
        raise Failure(str(error)) from None


def _plain(name: str, value: Any) -> Any:
    match value:
        case None | str() | int() | dict():
            return value
        case float() | Decimal() if math.isfinite(value):
            return value
        case datetime() if value == value:  # pandas' NaT is a datetime too
            moment = value.astimezone(UTC) if value.tzinfo else value
            return moment.replace(tzinfo=None).isoformat(" ")
        case date() | time() if not isinstance(value, datetime):
            return value.isoformat()
        case list() | tuple():
            return [_plain(name, item) for item in value]
        case pa.Scalar():
            return _plain(name, value.as_py())
        case bytes():
            raise Failure(f"the parameter :{name} is bytes; pass its .hex() to UNHEX(:{name})")
        case object(dtype=object(kind="b" | "i" | "u" | "f"), tolist=listed):  # NumPy's numbers
            return _plain(name, listed())
    raise Failure(f"the parameter :{name} is no value that MySQL has: {type(value).__name__}")
