"""What the Query and Queries tasks of every database do."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import model_validator

from ...config.errors import Failure, HeadraceError
from ...config.expressions import ExpressionError
from ...config.expressions.pieces import as_pasted
from ...engine.runs.contracts import Outputs, Task
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from .keys import QueryKeys
from .script import Script, Statement
from .session import Session


class SqlTask(Task, QueryKeys):
    @property
    def repeatable(self) -> bool:
        return self.only_reads

    async def run(self, job: Job) -> Outputs:
        scripts = await self.scripts(job)
        async with self.session() as session:
            return await self.outputs(job, session, scripts)

    async def scripts(self, job: Job, **lent: Any) -> list[Script]:
        """Of `sql` and `afterSQL`."""
        scripts = []
        for key, source in {"sql": self.sql, "afterSQL": self.after_sql or ""}.items():
            with _named(key):
                pieces = await job.render(source, list, **lent)
            scripts.append(Script(as_pasted(pieces, self.has_kestra_name), self.parameters))
        return scripts

    @abstractmethod
    async def outputs(self, job: Job, session: Session, scripts: list[Script]) -> Outputs: ...

    async def takes_over(self, job: Job, session: Session, statement: Statement) -> bool:
        """A database runs here the statements that need more than `execute`."""
        return False

    async def _results(
        self, job: Job, session: Session, scripts: list[Script], transaction: bool, single: bool
    ) -> list[dict[str, Any]]:
        """The outputs of each statement that has a result."""
        from ...formats.ion_rows import encode
        from .fetching import Fetch, RowFiles

        statements, last = [await session.statements(script) for script in scripts]
        if single and len(statements) != 1:
            raise Failure(f"sql: expected one statement, got {len(statements)}; {self._several}")
        if await in_thread(lambda: self.only_reads):
            await session.forbid_writes()  # a view could still call a function that writes
        if transaction:
            await session.begin()
        fetch, results = Fetch(session, self.fetching, RowFiles(job.new_file, encode)), []
        for number, statement in enumerate([*statements, *last], 1):
            is_main = number <= len(statements)
            with _named("afterSQL" if not is_main else "" if single else f"statement {number}"):
                if await self.takes_over(job, session, statement):
                    continue
                if not is_main:
                    await session.perform(statement)
                elif (outputs := await fetch.outputs(statement)) is not None:
                    results.append(outputs)
        if transaction:
            await session.commit()
        return results

    @property
    def _several(self) -> str:
        return f"for several, use Queries (type: {self.dialect.kind}Queries)"


@contextmanager
def _named(place: str) -> Iterator[None]:
    try:
        yield
    except (HeadraceError, ExpressionError) as error:
        raise Failure(f"{place}: {error}" if place else str(error)) from None


class QueryTask(SqlTask):
    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_statement(self._several)
        return self

    async def outputs(self, job: Job, session: Session, scripts: list[Script]) -> Outputs:
        results = await self._results(job, session, scripts, bool(self.after_sql), single=True)
        return results[0] if results else None


class QueriesTask(SqlTask):
    transaction: bool = True
    """They commit together."""

    async def outputs(self, job: Job, session: Session, scripts: list[Script]) -> Outputs:
        results = await self._results(job, session, scripts, self.transaction, single=False)
        return {"outputs": results}
