"""The writer for `mode: replace`."""

from collections.abc import Sequence

from ...connections.mysql.client import withholding_values
from ...engine.contracts import Advance, BadData, Written
from ...engine.rows import NO_ROWS, Rows
from .snapshot import Merge, begin_snapshot
from .statements import Statements
from .steps import Step
from .table import Table
from .writer import TableWriter


class SnapshotWriter(TableWriter):
    _has_begun = False
    _merge: Merge | None = None
    _obstacle: BadData | None = None
    """Why this snapshot could not begin."""

    async def _execute(self, table: Table, rows: Rows, deletes: Rows) -> Written:
        self._context.status.excuse(self._sink.name)  # one statement may cover the whole table
        if len(rows) and not self._has_begun:
            try:
                await self._begin_snapshot(table, rows)
            except BadData as error:
                self._obstacle = error
        if self._obstacle or not len(rows):
            return Written({})
        return await super()._execute(table, rows, NO_ROWS)

    async def _begin_snapshot(self, table: Table, rows: Rows) -> None:
        self._has_begun = self._has_written = True
        await self._lock("replacing")  # two snapshots at once could leave the rows of both
        self._merge = await begin_snapshot(self.client, table, self._key, rows)

    def _statements(self, table: Table) -> Statements:
        mode, key = ("replace", self._merge.key) if self._merge else ("append", self._key)
        return Statements(table, mode, key, None, self.client.mariadb)

    async def _run(self, statements: Statements, step: Step) -> Written:
        if not self._merge:
            return await super()._run(statements, step)
        columns = [name for name in self._set_columns if name in statements.table.columns]
        return Written(await self._merge.write(step.rows, columns, self._load_bytes))

    async def complete(self) -> None:
        if self._obstacle:
            raise self._obstacle
        with withholding_values(self._context.status.warn):
            if self._table and not self._has_begun:
                await self._begin_snapshot(self._table, NO_ROWS)
            if self._merge:
                await self._merge.complete()

    async def commit(self, advances: Sequence[Advance]) -> None:
        await super().commit(advances)
        await self._end_snapshot()

    async def _roll_back(self) -> None:
        await super()._roll_back()
        await self._end_snapshot()

    async def _end_snapshot(self) -> None:
        """The lock, the temporary table and its space on disk all go with the session."""
        if self._has_begun:
            await self.client.quit()
        self._has_begun, self._merge, self._obstacle = False, None, None
