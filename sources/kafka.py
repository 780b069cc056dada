"""The `kafkaQuery` source."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from ..config.errors import Failure, Halt, Invalid
from ..config.expressions import ExpressionError, Piece, template
from ..config.expressions.sql import to_sql
from ..config.expressions.sql_tokens import DUCKDB
from ..config.model import refuse
from ..connections.query import QueryOptions, Reach, check, open_query
from ..engine.contracts import BadData, Block, Context, Fetcher, Source
from ..engine.decoded import Decoded
from ..engine.threads import in_thread


class KafkaQuerySource(QueryOptions, Source):
    """Streams the answer of SQL over topics, for each event. It reads up to where the topics end
    as it starts, joins no group, and commits nothing to Kafka."""

    templates = frozenset({"query"})

    query: str
    """One SELECT in DuckDB's SQL, whose tables are topics. Each `{{ }}` in it stays a value."""

    @model_validator(mode="after")
    def _check_query(self) -> Self:
        pieces = template(self.query).sample()
        try:
            sql = _sql(pieces)
            # What the author's own expressions and branches make of it is not known yet.
            is_known = "{%" not in self.query and not any(p.source and p.trusted for p in pieces)
            if is_known and (names := check(sql)):
                refuse(f"nothing gives ${min(names)} a value; write {{{{ }}}} there", "query")
        except (ExpressionError, Invalid) as error:
            refuse(str(error), "query")
        return self

    @property
    def reads_event(self) -> bool:
        query = template(self.query)
        return any(path[0] == "trigger" for path in query.paths | query.optional_paths)

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Fetcher]:
        yield _Query(self, context)


def _sql(pieces: list[Piece]) -> str:
    return to_sql(pieces, names=False, dialect=DUCKDB)


@dataclass(frozen=True)
class _Query:
    source: KafkaQuerySource
    context: Context

    async def read(self, variables: Mapping[str, Any], cursor: str) -> AsyncGenerator[Block, None]:
        from ..connections.answers.asking import left_out

        context, settings, count = self.context, self.context.settings, 0
        sql = _sql(await in_thread(template(self.source.query).pieces, variables))
        reach = Reach(
            context.root, settings.connections, settings.allowed_paths, context.store.folder
        )
        try:
            async with open_query(sql, self.source, reach) as answer:
                async for rows in answer.rows():
                    numbers = range(count + 1, count + len(rows) + 1)
                    yield Block(Decoded(rows), range(len(rows)), "row ", numbers)
                    count += len(rows)
        except Invalid as error:
            # One event's value must not hold up the events behind it.
            raise (BadData if self.source.reads_event else Halt)(str(error)) from None
        except Failure as error:
            raise BadData(str(error)) from None
        if warning := left_out(answer.progress):
            context.status.log.warning(f"{self.source.name} {warning}")
