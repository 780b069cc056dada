"""Tasks on PostgreSQL: SQL, and COPY from and to a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from ..config.errors import Failure
from ..config.expressions.pieces import as_pasted
from ..config.expressions.sql_tokens import POSTGRES
from ..config.model import refuse
from ..connections.databases.loading import refuse_guarded
from ..connections.databases.script import Script, only_reads
from ..connections.databases.tasks import QueriesTask, QueryTask
from ..connections.postgres.query import PostgresKeys, PostgresPlace
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread

if TYPE_CHECKING:
    from ..connections.postgres.copying import Target

Character = Annotated[str, Field(min_length=1, max_length=1)]
SUFFIXES = {"TEXT": "txt", "CSV": "csv", "BINARY": "bin"}


class Query(PostgresKeys, QueryTask):
    """Runs one statement on PostgreSQL. Outputs `rows`, `row` or `uri`, and `size`."""


class Queries(PostgresKeys, QueriesTask):
    """Runs several statements. `outputs` lists what `postgresQuery` would give for each result."""


class _Copy(Task, PostgresPlace):
    lacks = {"oids": "PostgreSQL has had none since version 12"}

    columns: list[str] | None = Field(None, min_length=1)
    """The table's columns that the file has, in the file's order. The default is all of them."""
    format: Literal["TEXT", "CSV", "BINARY"] = "TEXT"
    """COPY's own three formats."""
    header: bool = False
    """The first line has the columns' names."""
    delimiter: Character | None = None
    """The default is a tab for `TEXT`, and a comma for `CSV`."""
    null_string: str | None = None
    """The default is `\\N` for `TEXT`, and an empty cell without quotes for `CSV`."""
    quote: Character | None = None
    """For `CSV`. The default is `"`."""
    escape: Character | None = None
    """For `CSV`: what comes before a quote in a value. The default is the quote."""
    encoding: str | None = None
    """Of the file, by PostgreSQL's name for it. The default is UTF-8."""

    def _options(self, target: "Target", **lists: list[str] | None) -> str:
        from ..connections.postgres.client import literal

        texts = {
            "DELIMITER": self.delimiter,
            "NULL": self.null_string,
            "QUOTE": self.quote,
            "ESCAPE": self.escape,
            "ENCODING": self.encoding,
        }
        options = [f"FORMAT {self.format}", *["HEADER"] * self.header]
        options += [f"{name} {literal(text)}" for name, text in texts.items() if text is not None]
        for name, columns in lists.items():
            if columns:
                options.append(f"{name} {'*' if columns == ['*'] else target.listed(columns)}")
        return ", ".join(options)


class CopyIn(_Copy):
    """Loads a file into a table with COPY, all of it or none. Outputs `rowCount`."""

    from_: str = Field(alias="from")
    """The URI of the file."""
    table: str
    """As SQL names it, such as `sales.orders` or `"Orders"`."""
    force_not_null: list[str] | None = None
    """For `CSV`: the columns in which `nullString` is text."""
    force_null: list[str] | None = None
    """For `CSV`: the columns in which `nullString` is null even in quotes."""
    freeze: bool = False
    """COPY's `FREEZE`."""

    async def run(self, job: Job) -> Outputs:
        from ..connections.postgres.copying import find_table, load

        file = job.file(self.from_)
        async with self.connect() as session:
            target = await find_table(session, self.table)
            await in_thread(self._check_file, file, target)
            lists = {"FORCE_NOT_NULL": self.force_not_null, "FORCE_NULL": self.force_null}
            options = self._options(target, **lists) + ", FREEZE" * self.freeze
            columns = target.listed(self.columns) if self.columns else ""
            statement = f"COPY {target.name} {columns} FROM STDIN ({options})"
            return {"rowCount": await load(session, statement, file)}

    def _check_file(self, file: Path, target: "Target") -> None:
        from ..connections.postgres.copying import check_end, check_order

        refuse_guarded(file)
        is_csv, quote = self.format == "CSV", self.quote or '"'
        if self.header and not self.columns:
            check_order(file, target.columns, self.delimiter or ("," if is_csv else "\t"), quote)
        if is_csv:
            check_end(file, quote)


class CopyOut(_Copy):
    """Writes a table or a query's result to a file with COPY. Outputs `uri` and `rowCount`."""

    templates = frozenset({"sql"})

    table: str | None = None
    """As SQL names it. It may be a view, or have partitions."""
    sql: str | None = None
    """In place of `table`: one query. Each `{{ }}` in it stays a value."""
    force_quote: list[str] | None = None
    """For `CSV`: the columns whose values are always in quotes, or `["*"]`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.sql is None):
            refuse("give either 'table' or 'sql'")
        if self.sql and self.columns:
            refuse("with 'sql', the query chooses the columns", "columns")
        return self

    @property
    def repeatable(self) -> bool:
        return self.sql is None or only_reads(self.sql, POSTGRES)

    async def run(self, job: Job) -> Outputs:
        from ..connections.postgres.copying import Target, find_table, unload

        query = await self._query(job, self.sql) if self.sql else None
        async with self.connect() as session:
            if await in_thread(lambda: self.repeatable):
                await session.forbid_writes()
            if query:
                target = Target("", [field.name for field in await session.describe(query)])
            else:
                target = await find_table(session, str(self.table))
                columns = target.listed(self.columns or target.columns)[1:-1]
                query = f"SELECT {columns} FROM {target.name}"
            options = self._options(target, FORCE_QUOTE=self.force_quote)
            file = job.new_file(f"rows.{SUFFIXES[self.format]}")
            count = await unload(session, f"COPY ({query}\n) TO STDOUT ({options})", file.path)
        return {"uri": file.uri, "rowCount": count}

    async def _query(self, job: Job, source: str) -> str:
        pieces = as_pasted(await job.render(source, list), self.has_kestra_name)
        statements = await in_thread(Script(pieces, None).statements, POSTGRES)
        if len(statements) != 1:
            raise Failure(f"sql: expected one statement, got {len(statements)}")
        return statements[0].text
