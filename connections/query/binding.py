"""Binding a query to tables of which only a part was read.

A field that the query names may first appear outside that part. Then the rest of the topic is
looked through until it does, so that the answer is the one that reading everything would give.
"""

import re
from collections.abc import Mapping
from contextlib import aclosing, suppress

import duckdb
import pyarrow as pa

from ...config.errors import HeadraceError, Invalid, suggest
from ...engine.threads import in_thread
from ..duckdb.database import first_line
from ..duckdb.syntax import descendants
from .program import Program, Relation
from .runtime import Runtime
from .source import METADATA, Source
from .table import Table
from .uses import Use, names_of

UNKNOWN_NAME = re.compile(r'(?:Referenced (?:column|table)|column named|Column|find key) "([^"]+)"')
NO_MATCH = re.compile(r"empty set of columns|No matching columns found")
WRONG_TYPE = re.compile(r"No function matches|Cannot (compare|extract|mix)|is not a struct")


class Binding:
    def __init__(self, program: Program, sources: Mapping[Table, Source], runtime: Runtime):
        self._program, self._sources, self._runtime = program, sources, runtime
        self._relation: Relation | None = None
        self._error = ""

    async def settle(self) -> Relation:
        await self._attempt()
        for table, source in self._sources.items():
            if table.wanted.is_narrow and self._wants_more(table):
                await self._look_further(table, source)
        while (name := self._unknown_name()) and (blank := self._blank_table_for(name)):
            blank.assume(name)
            await self._attempt()
        if self._relation is None:
            raise Invalid(await self._complaint())
        return self._relation

    async def _attempt(self) -> None:
        def bind() -> None:
            try:
                self._relation, self._error = self._program.bind(), ""
            except duckdb.BinderException as error:
                self._relation, self._error = None, first_line(error)

        await self._runtime.run(bind)

    async def _look_further(self, table: Table, source: Source) -> None:
        async with aclosing(source.browse(table.wanted.fields)) as chunks:
            async for chunk in chunks:
                before = table.layout
                await in_thread(table.survey, chunk)
                if table.layout != before:
                    await self._attempt()
                    if not self._wants_more(table):
                        return

    def _wants_more(self, table: Table) -> bool:
        if name := self._unknown_name():
            return "find key" in self._error or name.lower() not in {*METADATA, *table.names}
        if self._error:
            return (
                any(each.search(self._error) for each in (WRONG_TYPE, NO_MATCH)) or not table.names
            )
        uses = [use for use, each in self._program.tables.items() if each is table]
        lacks_columns = table.wanted.fields is None and not table.names
        return lacks_columns or any(self._may_mean_outer(use) for use in uses)

    def _may_mean_outer(self, use: Use) -> bool:
        """A name that a subquery's tables lack is taken from the query around it."""
        tables = self._program.tables
        near = {n for each in tables if each.select is use.select for n in tables[each].names}
        far = {name for table in tables.values() for name in table.names}
        clauses = descendants(use.select, subqueries=False)
        firsts = {names[0] for names in map(names_of, clauses) if names}
        return use.is_nested and bool(firsts & far - near - {each.alias for each in tables})

    def _unknown_name(self) -> str | None:
        found = UNKNOWN_NAME.search(self._error)
        return found[1] if found else None

    def _blank_table_for(self, name: str) -> Table | None:
        """Nothing says which fields an empty topic has, so it has any that the query names."""
        fitting = (
            table
            for use, table in self._program.tables.items()
            if table.is_blank and name.lower() in use.named - table.names - METADATA.keys()
        )
        return next(fitting, None)

    async def _complaint(self) -> str:
        if NO_MATCH.search(self._error):  # DuckDB would quote the pattern as it was rewritten
            return "no column matches the pattern in COLUMNS() or after *; DESCRIBE lists them"
        if WRONG_TYPE.search(self._error) and "VARCHAR" in self._error:
            return self._error + self._about_text()
        if not (name := self._unknown_name()) or "find key" in self._error:
            return self._error
        if name.lower() in METADATA:
            return f"{self._error}; only a topic has {name}, and * does not include it"
        known = {name for table in self._sources for name in table.names}
        if name.lower() in known:
            return self._error
        for source in self._sources.values():  # the tables hold only what the query names
            with suppress(HeadraceError):
                async with aclosing(source.browse(None)) as chunks:
                    known |= set(chunk.rows.columns if (chunk := await anext(chunks, None)) else ())
        return f"there is no column '{name}'; {suggest(name, known):.300}"

    def _about_text(self) -> str:
        """One `n/a` is enough to make a column of numbers text."""
        names = {
            field.name: None
            for use, fields in self._program.fields.items()
            for field in fields
            if field.name.lower() in use.named and field.shape.type == pa.string()
        }
        return (
            f" Text columns: {', '.join(names):.200}. One value such as n/a makes a column text; "
            "try_cast() gives NULL for it"
        ) * bool(names)
