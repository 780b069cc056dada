"""SQL that sees all of a file or a result. The rows wait on disk until it ends."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO

import pyarrow as pa

from ...config.types import JSON, TEXT, ColumnType
from ...engine.rows import NO_ROWS, Column, Faults, Rows, find_name
from .query import Bound, Query, Survey, as_bad_data, result_column
from .syntax import INPUT, RECORD, identifier

RESULT_ROWS = 50_000


class WholeQuery(Query):
    _spool: IO[bytes] | None = None

    def apply(self, rows: Rows) -> tuple[Rows, Faults]:
        rows = self._spelled(rows)
        faults = self._faults(INPUT, rows)
        if self._spool is None:
            self._spool = tempfile.TemporaryFile(dir=self._context.store.folder)  # noqa: SIM115
        pickle.dump(rows.without(faults), self._spool)
        return NO_ROWS, faults

    def finish(self) -> Iterator[Rows]:
        with as_bad_data():
            survey = self._create(INPUT, self._reread)
            bound = self._bind_gathered(survey)
            for part in bound.relation.to_arrow_reader(RESULT_ROWS):
                yield self._rows_of(part, bound, survey)
        self.discard()

    def _bind_gathered(self, survey: Survey) -> Bound:
        def provide(missing: Mapping[str, pa.DataType], guess: int) -> None:
            for name, arrow_type in missing.items():
                empty = self._connection.from_arrow(pa.table({name: pa.nulls(0, arrow_type)}))
                alter, column = f"ALTER TABLE {identifier(INPUT)}", identifier(name)
                self._execute(f"{alter} DROP COLUMN IF EXISTS {column}")
                self._execute(f"{alter} ADD COLUMN {column} {empty.types[0]}")

        first = next(self._reread())
        sample = replace(first, columns=dict.fromkeys(survey.types, Column.missing(len(first))))
        return self._bind(sample, survey.rank, provide)

    def _rows_of(self, part: pa.RecordBatch, bound: Bound, survey: Survey) -> Rows:
        columns: dict[str, Column] = {}
        for name, array, is_json in zip(bound.names, part.columns, bound.is_json, strict=True):
            column = result_column(array, is_json)
            if column.type == TEXT and (own := self._type_before(name, survey)):
                column = replace(column, type=own)
            column = self._restyled(name, column, {**self._lookups, INPUT: survey})
            column = self._doubted(name, column, survey.types)
            if name != RECORD:
                self._put(columns, name, column)
        return Rows.of(columns, len(part))

    def _type_before(self, name: str, survey: Survey) -> ColumnType | None:
        """The type of the field that a column hands on, if it does. It went through as text."""
        value = self._usage.result.find(name.lower())
        if self._usage.uses_all or not value or len(value.path) != 1:
            return None
        in_lookups = {each.lower() for lookup in self._lookups.values() for each in lookup.types}
        if value.table != INPUT and value.field in in_lookups:
            return None
        own = survey.only_type(find_name(value.field, survey.types) or "")
        return None if own == JSON else own

    def _reread(self) -> Iterator[Rows]:
        if self._spool is None:
            yield NO_ROWS  # count(*) of nothing is still a row
            return
        end = self._spool.seek(0, os.SEEK_END)
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pickle.load(self._spool)

    def _execute(self, sql: str) -> None:
        self._connection.execute(sql).fetchall()

    def discard(self) -> None:
        if self._spool:
            self._spool.close()
        self._spool = None
        self._execute(f"DROP TABLE IF EXISTS {identifier(INPUT)}")

    def close(self) -> None:
        if self._spool:
            self._spool.close()
        super().close()
