"""The `mysql` source."""

import base64
import hashlib
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self

import orjson
import pyarrow.compute as pc
from pydantic import model_validator

from ..config.connection import MySqlConnection
from ..config.errors import Halt
from ..config.expressions import ExpressionError, Piece, template
from ..config.expressions.sql import split_statements, to_sql
from ..config.model import refuse
from ..config.types import NUMERIC
from ..engine import cells
from ..engine.contracts import BadData, Block, Context, Fetcher, Source
from ..engine.decoded import Decoded
from ..engine.rows import NO_ROWS, Column, Rows, find_name
from ..engine.status import Status
from ..engine.threads import in_thread

MAX_TIES = 1_000_000
DIGEST_BYTES = 10
WRONG_QUERY = {1052, 1054, 1055, 1060, 1064, 1140, 1146, 1305, 1327, 1792}
WRONG_VALUE = {
    *(1210, 1292, 1411, 1525, 1690),  # not a date or a number, or out of range
    *(1267, 1270, 1271, 3854, 3988),  # a character that the column cannot have
    *(1139, 3141, 3143, *range(3685, 3701)),  # not JSON, or not a regular expression
}
EXACT_KINDS = {"integer", "decimal", "number", "date", "timestamp", "timestamptz", "binary"}
"""Values of these kinds are equal for the server only if their texts are."""


class MySqlSource(Source):
    """Streams the result of a query, for each event. A `mysql` stage with a `query` is this."""

    templates = frozenset({"query"})

    connection: MySqlConnection
    """A name from `headrace.yaml`, or a URL."""
    query: str
    """One SELECT, run in a read-only transaction. Each `{{ }}` in it stays a value."""
    cursor: str | None = None
    """A number or time in the result that never falls, such as `updated_at`. Each read then
    takes only the rows that are new, those that tie with the last one read among them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            _statement(template(self.query).sample())
        except ExpressionError as error:
            refuse(str(error), "query")
        if self.cursor and self.reads_event:
            refuse("a cursor is shared by all events, so the query cannot depend on one", "cursor")
        return self

    @property
    def incremental(self) -> bool:
        return bool(self.cursor)

    @property
    def reads_event(self) -> bool:
        query = template(self.query)
        return any(path[0] == "trigger" for path in query.paths | query.optional_paths)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Fetcher]:
        yield _Query(self, context.status)


def _statement(pieces: list[Piece]) -> str:
    """The query with its values as literals, and without the semicolon at its end."""
    statements = split_statements(to_sql(pieces, names=False))
    if len(statements) != 1:
        raise ExpressionError("expected one statement")
    return statements[0]


class _Cursor:
    """The highest value read, and a digest of each row that had it."""

    def __init__(self, column: str, mark: str) -> None:
        self._column = column
        self._highest: str | None
        """As SQL."""
        stored, self._highest, packed = orjson.loads(mark) if mark else (column, None, "")
        if stored != column:
            raise Halt(
                f"the stored cursor is a value of {stored}, not of {column}; "
                "to read from the start, give the source a new id"
            )
        data = base64.b64decode(packed)
        self._ties = [data[at : at + DIGEST_BYTES] for at in range(0, len(data), DIGEST_BYTES)]
        self._seen = Counter(self._ties)

    @property
    def mark(self) -> str:
        packed = base64.b64encode(b"".join(self._ties)).decode()
        return orjson.dumps([self._column, self._highest, packed]).decode() if self._highest else ""

    def narrow(self, sql: str) -> str:
        from ..connections.mysql.client import identifier

        column = identifier(self._column)
        newer = f"WHERE {column} >= {self._highest} OR {column} IS NULL" if self._highest else ""
        return f"SELECT * FROM ({sql}\n) AS source {newer} ORDER BY {column}"

    def new_rows(self, rows: Rows, packets: list[bytes]) -> Rows:
        """Rows must come in the cursor's order."""
        column = rows.columns[find_name(self._column, rows.columns) or self._column]
        self._check(column)
        seen = set()
        for index, packet in enumerate(packets if self._seen else ()):
            if self._seen[digest := _digest(packet)] > 0:
                self._seen[digest] -= 1
                seen.add(index)
        last = column.values[-1]
        if (highest := _as_sql(last.as_py(), column.type.kind)) != self._highest:
            self._highest, self._ties = highest, []
            self._seen.clear()
        tied = cells.where(pc.equal(column.values, last))
        self._ties += [_digest(packets[index]) for index in tied if index not in seen]
        if len(self._ties) > MAX_TIES:
            raise Halt(
                f"more than {MAX_TIES} rows share one value of the cursor {self._column}; "
                "choose a finer one"
            )
        return rows.without(seen)

    def _check(self, column: Column) -> None:
        if column.values.null_count:
            raise Halt(
                f"the cursor {self._column} is NULL in some rows, so they would be missed; "
                "use COALESCE"
            )
        if column.type.kind not in EXACT_KINDS:
            raise Halt(
                f"the cursor {self._column} must hold integers, decimals, real dates or bytes; "
                "for text, use CAST(… AS BINARY)"
            )


def _as_sql(value: str, kind: str) -> str:
    if kind == "binary":
        return f"X'{value}'"
    return value if kind in NUMERIC else f"'{value.replace('T', ' ').removesuffix('Z')}'"


def _digest(packet: bytes) -> bytes:
    return hashlib.blake2b(packet, digest_size=DIGEST_BYTES).digest()


@dataclass(frozen=True)
class _Query:
    source: MySqlSource
    status: Status

    async def read(self, variables: Mapping[str, Any], cursor: str) -> AsyncGenerator[Block, None]:
        from ..connections.mysql.client import ServerError, withholding_values
        from ..connections.mysql.results import read_query

        try:
            pieces = await in_thread(template(self.source.query).pieces, variables)
            sql = _statement(pieces)
        except ExpressionError as error:
            raise BadData(str(error)) from None
        tracker = _Cursor(self.source.cursor, cursor) if self.source.cursor else None
        result = read_query(self.source.connection, tracker.narrow(sql) if tracker else sql)
        count = 0
        with withholding_values(self.status.warn):
            try:
                async with aclosing(result) as parts:
                    async for rows, packets in parts:
                        if tracker and packets:
                            rows = await in_thread(tracker.new_rows, rows, packets)
                        numbers = range(count + 1, count + len(rows) + 1)
                        yield Block(Decoded(rows), range(len(rows)), "row ", numbers)
                        count += len(rows)
            except ServerError as error:
                if error.code in WRONG_QUERY and self.source.reads_event:
                    await self._check_query(pieces)
                    raise BadData(error.reason) from None
                if error.code in WRONG_QUERY:
                    raise Halt(str(error)) from None
                if error.code in WRONG_VALUE:
                    raise BadData(error.reason) from None
                raise
        if tracker:
            yield Block(Decoded(NO_ROWS), [], "", [], tracker.mark)

    async def _check_query(self, pieces: list[Piece]) -> None:
        """Halt if the query is wrong whatever its values, as opposed to `LIMIT 'ten'`."""
        from ..connections.mysql.client import ServerError, literal
        from ..connections.mysql.results import read_query

        neutral = _statement([each if each.trusted else Piece("1", 1) for each in pieces])
        try:
            async for _ in read_query(self.source.connection, f"PREPARE q FROM {literal(neutral)}"):
                pass
        except ServerError as error:
            if error.code in WRONG_QUERY:
                raise Halt(str(error)) from None
            raise
