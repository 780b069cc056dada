"""What `connection(…)` does. It imports much, so it is loaded only for flows that use it."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

import msgspec
import pyarrow as pa

from ..config.errors import Invalid
from ..config.naming import model_of
from ..config.secrets import presentable, use_secrets_of
from ..config.settings import load_settings
from ..connections.answers.asking import ask, choose, left_out
from ..connections.answers.encoding import Encoder
from ..connections.answers.output import Output
from ..connections.answers.parameters import statements
from ..connections.answers.saving import whole_file
from ..connections.databases.reading import change
from ..connections.databases.session import SESSIONS, Database
from ..connections.query import Answer, Progress, Reach
from . import tracing
from .blocking import iterate, wait
from .database import Location, Name, Parameters
from .options import camel_keys
from .runtime import running

_parse_json = msgspec.json.Decoder(float_hook=Decimal).decode


class Client:
    def __init__(self, name: Name, project: Location | None, options: Mapping[str, Any]) -> None:
        if tracing.current():
            raise Invalid("a connection is used in a task; the flow function only lays them out")
        self._reach = _reach(project)
        self._on = choose(name, camel_keys(options), self._reach)

    def batches(self, sql: str, parameters: Parameters) -> Iterator[pa.RecordBatch]:
        async def produce() -> AsyncGenerator[pa.RecordBatch, None]:
            async with self._answer(sql, parameters) as answer:
                async for batch in answer.batches():
                    yield batch

        return iterate(produce())

    def table(self, sql: str, parameters: Parameters) -> pa.Table:
        return pa.Table.from_batches([*self.batches(sql, parameters)])

    def dicts(self, sql: str, parameters: Parameters) -> list[dict[str, Any]]:
        table = self.table(sql, parameters)
        rows: list[dict[str, Any]] = table.to_pylist(maps_as_pydicts="strict")
        for name in (each.name for each in table.schema if isinstance(each.type, pa.JsonType)):
            for row in rows:
                row[name] = row[name] and _parse_json(row[name])
        return rows

    def export(
        self, sql: str, parameters: Parameters, file: Location, options: Mapping[str, Any]
    ) -> int:
        output = Output.of(camel_keys(options), path := self._reach.root / file)

        async def save() -> int:
            async with (
                whole_file(path) as write,
                self._answer(sql, parameters) as answer,
                aclosing(Encoder(answer, output).chunks()) as chunks,
            ):
                async for chunk in chunks:
                    await write(chunk)
            return answer.progress.rows

        return wait(save)

    def execute(self, sql: str, many: Iterable[Parameters]) -> int:
        if (kind := getattr(self._on, "kind", "")) not in SESSIONS:
            raise Invalid("execute() needs a connection to MySQL, PostgreSQL or DuckDB")
        bound = [each for one in many for each in statements(sql, one, kind)]
        return wait(lambda: change(cast(Database, self._on), bound))

    @asynccontextmanager
    async def _answer(self, sql: str, parameters: Parameters) -> AsyncIterator[Answer]:
        async with ask(sql, self._on, self._reach, parameters, Progress()) as answer:
            if warning := left_out(answer.progress):
                logging.getLogger("headrace").warning(presentable(warning))
            yield answer


def _reach(project: Location | None) -> Reach:
    """A task has the connections that its run was started with."""
    if project is not None or running.context is None:
        root = Path(project or "").resolve()
        if running.context is None:
            use_secrets_of(root)
        return Reach(root, load_settings(root).connections, allowed_paths=None)
    connections = {
        name: model_of(keys).model_construct(**keys) for name, keys in running.connections.items()
    }
    return Reach(running.state.parent, connections, allowed_paths=None, scratch=running.state)
