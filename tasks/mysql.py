"""Tasks that run SQL: `mysqlQuery` and `mysqlQueries`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from ..config.errors import Failure, HeadraceError
from ..config.expressions import ExpressionError
from ..config.expressions.pieces import as_pasted
from ..connections.mysql.query import QueryKeys
from ..connections.mysql.script import Script, Statement, only_reads
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread
from ..formats.sidecar import dialect_of

if TYPE_CHECKING:
    from ..connections.mysql.session import Session

SEVERAL = "for several, use Queries (type: mysqlQueries)"


class _Sql(Task, QueryKeys):
    lends = frozenset({"inputFile"})

    input_file: str | None = None
    """The one file that `LOAD DATA LOCAL INFILE '{{ inputFile }}'` sends."""

    @property
    def repeatable(self) -> bool:
        return not self.after_sql and only_reads(self.sql)

    async def _results(self, job: Job, transaction: bool, single: bool) -> list[dict[str, Any]]:
        """The outputs of each statement that has a result."""
        from ..connections.mysql.fetching import Fetch, RowFiles
        from ..connections.mysql.session import Session
        from ..formats.ion_rows import encode

        file = job.file(self.input_file) if self.input_file else None
        main = await self._script(job, "sql", self.sql)
        after = await self._script(job, "afterSQL", self.after_sql or "")
        async with Session.opened(self.server) as session:
            statements, last = await session.statements(main), await session.statements(after)
            if single and len(statements) != 1:
                raise Failure(f"sql: expected one statement, got {len(statements)}; {SEVERAL}")
            if await in_thread(lambda: self.repeatable):
                # A view could still call a function that writes.
                await session.run("SET SESSION TRANSACTION READ ONLY")
            if transaction:
                await session.run("SET autocommit=0")
            fetch, results = Fetch(session, self.fetching, RowFiles(job.new_file, encode)), []
            for number, statement in enumerate([*statements, *last], 1):
                is_main = number <= len(statements)
                with _named("afterSQL" if not is_main else "" if single else f"statement {number}"):
                    if await _loaded(job, session, statement, file):
                        continue
                    if not is_main:
                        await session.perform(statement)
                    elif (outputs := await fetch.outputs(statement)) is not None:
                        results.append(outputs)
            if transaction:
                await session.run("COMMIT", seconds=None)
        return results

    async def _script(self, job: Job, key: str, source: str) -> Script:
        lent = {"inputFile": "inputFile"} if self.input_file else {}
        with _named(key):
            pieces = await job.render(source, list, **lent)
            return Script(as_pasted(pieces, self.has_kestra_name), self.parameters)


@contextmanager
def _named(place: str) -> Iterator[None]:
    try:
        yield
    except (HeadraceError, ExpressionError) as error:
        raise Failure(f"{place}: {error}" if place else str(error)) from None


async def _loaded(job: Job, session: "Session", statement: Statement, file: Path | None) -> bool:
    """False if the statement is not a LOAD DATA LOCAL."""
    from ..connections.mysql.loading import load, loads_local_file

    if not loads_local_file(statement):
        return False
    if file is None:
        raise Failure("LOAD DATA LOCAL sends the task's inputFile, and it has none")
    if (dialect := await in_thread(dialect_of, file)) and dialect.guarded:
        raise Failure(
            "the file has a ' before text that a spreadsheet would run, and that would be "
            "loaded too; write it with guardFormulas: false"
        )
    job.log(f"loaded {await load(session, statement, file):,} rows")
    return True


class Query(_Sql):
    """Runs one statement on MySQL or MariaDB. Outputs `rows`, `row` or `uri`, and `size`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_statement(SEVERAL)
        return self

    async def run(self, job: Job) -> Outputs:
        results = await self._results(job, transaction=bool(self.after_sql), single=True)
        return results[0] if results else None


class Queries(_Sql):
    """Runs several statements. `outputs` lists what `mysqlQuery` would give for each result."""

    transaction: bool = True
    """They commit together. As ever in MySQL, a statement such as CREATE TABLE commits too."""

    async def run(self, job: Job) -> Outputs:
        return {"outputs": await self._results(job, self.transaction, single=False)}
