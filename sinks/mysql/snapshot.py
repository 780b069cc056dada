"""Replacing a table's rows, within one transaction.

Rows that can be told apart are staged and merged a batch at a time, so that a row which the server
refuses is still known by its line. Those that are gone are deleted at the end.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ...config import types
from ...connections.mysql.client import Client, ServerError, identifier, literal
from ...engine.contracts import BadData
from ...engine.rows import Column, Fault, Faults, Rows, find_name
from ...engine.threads import in_thread
from .execute import BAD_ROW, attempt, fault_of
from .merging import ROW, STAGE, WAITS, Merging
from .perform import StepRunner
from .statements import Statements
from .steps import Step, appending
from .table import Table


async def begin_snapshot(
    client: Client, table: Table, key: Sequence[str], rows: Rows
) -> "Merge | None":
    """None if the table is now empty, and the rows can simply be appended.

    `rows` are the first of the snapshot. Raises `BadData`.
    """
    name = identifier(table.name)
    if not table.refers_to_itself and not await client.rows(f"SELECT 1 FROM {name} LIMIT 1"):
        return None
    indexes = _unique_indexes(table, rows)
    never_null = (each for each in indexes if not any(table.columns[n].nullable for n in each))
    if key := key or next(never_null, ()):
        merging = Merging(table, key, [each for each in indexes if set(each) != set(key)])
        await client.run(merging.create().encode(errors="surrogateescape"))
        return Merge(client, merging)
    if children := await client.rows(
        "SELECT CAST(table_name AS CHAR) FROM information_schema.key_column_usage WHERE "
        f"referenced_table_schema = DATABASE() AND referenced_table_name = {literal(table.name)}"
    ):
        raise BadData(
            f"{children[0][0]} has a foreign key to {table.name}, and the snapshot has no key by "
            "which to tell the rows that stay; give the sink a key"
        )
    await _require(client, [f"DELETE FROM {name}"], "the old rows cannot be deleted")
    return None


def _unique_indexes(table: Table, rows: Rows) -> list[list[str]]:
    """Those on whole columns, less any that a default would fill. The primary key is first."""
    given = {
        find_name(field, table.columns)
        for field, column in rows.columns.items()
        if column.values.null_count < len(rows)
    }
    usable = [
        name
        for name, column in table.columns.items()
        if (name in given or not column.has_default or not len(rows))
        and not column.sql_type.endswith(("text", "blob"))
    ]
    return [[n for n in usable if n in each] for each in table.unique_keys if each <= set(usable)]


async def _refusal(client: Client, statements: Sequence[str]) -> str | None:
    """Run all of them, or say why none has been."""
    sql = ";".join(["SAVEPOINT attempt", *statements])
    return (await attempt(client, sql.encode(), undone=False, seconds=None))[1]


async def _require(client: Client, statements: Sequence[str], problem: str) -> None:
    if refusal := await _refusal(client, statements):
        raise BadData(f"{problem}: {refusal}")


def _between(rows: range) -> str:
    return f"{ROW} BETWEEN {rows.start} AND {rows.stop - 1}"


class Merge:
    def __init__(self, client: Client, merging: Merging) -> None:
        self._client, self._merging, self._table = client, merging, merging.table
        self._steps = StepRunner(client)
        self._columns: Collection[str] = ()
        self._count = self._bad = 0
        self._any_waits = False

    @property
    def key(self) -> Sequence[str]:
        return self._merging.key

    async def write(self, rows: Rows, columns: Collection[str], load_bytes: int) -> Faults:
        """Set these `columns` from fitted rows. Faults are by `record`."""
        if self._count and set(columns) != set(self._columns):
            earlier = self._merging.merge(columns, f"NOT {WAITS}")
            await _require(self._client, earlier, "a field that some rows lack cannot be reset")
        self._columns = columns
        numbers = range(self._count, self._count + len(rows))
        self._count = numbers.stop
        faults = await self._stage(rows, numbers, load_bytes)
        for index in self._merging.indexes:
            (result,) = await self._client.run(
                self._merging.defer_collisions(index, _between(numbers))
            )
            self._any_waits |= bool(result.affected)
        for number, refusal in (await self._merge(numbers, f"NOT {WAITS}")).items():
            if self._may_be_early(refusal):
                self._any_waits = True
                await self._client.run(f"UPDATE {STAGE} SET {WAITS} = TRUE WHERE {ROW} = {number}")
            else:
                faults[rows.record[number - numbers.start].as_py()] = fault_of(refusal)
                await self._client.run(f"DELETE FROM {STAGE} WHERE {ROW} = {number}")
        self._bad += len(faults)
        return faults

    async def _stage(self, rows: Rows, numbers: range, load_bytes: int) -> Faults:
        statements = Statements(self._merging.stage, "append", (), None, self._client.mariadb)

        def prepare() -> Step:
            values = pc.cast(pa.arange(numbers.start, numbers.stop), pa.string())
            columns = {**rows.columns, ROW: Column(values, types.INTEGER)}
            return appending(statements, replace(rows, columns=columns), load_bytes)

        faults = (await self._steps.run(statements, await in_thread(prepare))).faults
        return {
            record: Fault(reason.replace(f"'{STAGE}.", f"'{self._table.name}."), field)
            for record, (reason, field) in faults.items()
        }

    def _may_be_early(self, refusal: str) -> bool:
        """The row's parent may come later in the snapshot."""
        parent = re.escape(identifier(self._table.name))
        return bool(re.search(rf"child row.* REFERENCES {parent} ", refusal))

    async def _merge(self, numbers: range, condition: str) -> dict[int, str]:
        """Merge the rows that can be, halving wherever the server refuses. Returns the others."""
        refused, pending = {}, [numbers]
        while pending:
            part = pending.pop()
            rows = f"{_between(part)} AND {condition}"
            statements = self._merging.merge(self._columns, rows)
            if condition == WAITS:
                statements.append(f"UPDATE {STAGE} SET {WAITS} = FALSE WHERE {rows}")
            if (refusal := await _refusal(self._client, statements)) is None:
                continue
            if len(part) == 1:
                refused[part.start] = refusal
            else:
                pending += [part[len(part) // 2 :], part[: len(part) // 2]]
        return refused

    async def complete(self) -> None:
        """Delete the rows that are gone, and write those that waited. Raises `BadData`."""
        if self._any_waits and self._table.refers_to_itself:
            await self._merge_waiting()  # they may be leaving a parent that is gone
        await self._delete_gone()
        if not self._any_waits:
            return
        if not await _refusal(self._client, self._merging.merge(self._columns, WAITS)):
            return
        for index in self._merging.indexes:
            problem = f"rows cannot exchange their values of {', '.join(index)}"
            await _require(self._client, self._merging.step_aside(index, self._columns), problem)
        for number, refusal in (await self._merge_waiting()).items():
            key = ", ".join(f"CAST({identifier(name)} AS CHAR)" for name in self.key)
            (values,) = await self._client.rows(f"SELECT {key} FROM {STAGE} WHERE {ROW} = {number}")
            row = ", ".join(f"{n} = {value}" for n, value in zip(self.key, values, strict=True))
            raise BadData(f"the row with {row} cannot be written: {refusal}")

    async def _merge_waiting(self) -> dict[int, str]:
        """Each round may write the parents of the next. Returns the rows that are left."""
        before, left = None, await self._merge(range(self._count), WAITS)
        while left and len(left) != before:
            before, left = len(left), await self._merge(range(self._count), WAITS)
        return left

    async def _delete_gone(self) -> None:
        staying = self._count - self._bad
        if self._any_waits:
            staying -= await self._number(self._merging.count_unwritten())
        deleted = 0
        try:
            # Children must go before their parents, so each round takes the leaves.
            while self._table.refers_to_itself and (count := await self._delete(ignore=True)):
                deleted += count
            deleted += await self._delete(ignore=False)
        except ServerError as error:
            if error.code not in BAD_ROW:
                raise
            raise BadData(f"a row that it lacks cannot be deleted: {error.reason}") from None
        everything = f"SELECT COUNT(*) FROM {identifier(self._table.name)}"
        if deleted and await self._number(everything) < staying:
            raise BadData(
                "deleting the rows that it lacks would also delete rows that it has, through a "
                "foreign key or a trigger"
            )

    async def _delete(self, ignore: bool) -> int:
        (result,) = await self._client.run(self._merging.delete_gone(ignore), seconds=None)
        return result.affected

    async def _number(self, query: str) -> int:
        (result,) = await self._client.run(query, seconds=None)
        return int(result.rows[0][0])
