import sqlite3
from contextlib import asynccontextmanager, closing

from headrace.plugin import (
    Claim,
    Fault,
    Outage,
    Owner,
    Position,
    ProjectPath,
    Sink,
    Writer,
    Written,
    in_thread,
    json_objects,
)

SET_UP = """
PRAGMA journal_mode = WAL; -- readers do not block us
PRAGMA synchronous = FULL; -- a commit outlasts a power cut
CREATE TABLE IF NOT EXISTS records (record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS positions (
    flow TEXT, sink TEXT, stream TEXT, next INTEGER, mark TEXT, epoch INTEGER,
    PRIMARY KEY (flow, sink, stream));
"""
OWN = "flow = ? AND sink = ?"


class SqliteSink(Sink):
    """Adds each row to the table `records` of an SQLite file, as JSON."""

    guarantee = "exactly once: rows and positions share a transaction"

    path: ProjectPath
    """The database file. Give each sink its own, as SQLite has one writer at a time."""

    @property
    def target(self):
        return str(self.path)

    @asynccontextmanager
    async def open(self, context):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise Outage(f"{self.path}: {error}") from None
        with closing(db):  # which rolls back
            writer = SqliteWriter(db, self.path, Owner(context.flow.name, self.name))
            await writer.call(db.executescript, SET_UP)
            yield writer


class SqliteWriter(Writer):
    def __init__(self, db, path, owner):
        self.db, self.path, self.owner = db, path, owner

    async def positions(self):
        found = {}
        for flow, sink, stream, offset, mark, _ in await self.run("SELECT * FROM positions"):
            found.setdefault(Owner(flow, sink), {})[stream] = Position(offset, mark)
        return found

    async def claim(self, starts, reset):
        moved = ", next = excluded.next, mark = excluded.mark" if reset else ""
        claims = {}
        await self.begin()
        for stream, start in starts.items():
            [(offset, mark, epoch)] = await self.run(
                "INSERT INTO positions VALUES (?, ?, ?, ?, ?, 1) ON CONFLICT DO UPDATE "
                f"SET epoch = epoch + 1{moved} RETURNING next, mark, epoch",
                (*self.owner, stream, *start),
            )
            claims[stream] = Claim(Position(offset, mark), epoch)
        await self.run("COMMIT")
        return claims

    async def write(self, rows, deletes):
        def insert():
            faults = {}
            for index, record in enumerate(json_objects(rows).to_pylist()):
                try:
                    self.db.execute("INSERT OR ABORT INTO records (record) VALUES (?)", [record])
                except sqlite3.IntegrityError as error:  # a constraint that the user has added
                    if not self.db.in_transaction:  # a trigger has rolled the others back too
                        raise
                    faults[index] = Fault(str(error))
            return Written(faults)

        await self.begin()
        return await self.call(insert)

    async def commit(self, advances):
        await self.begin()
        for stream, epoch, start, end in advances:
            if not await self.run(
                f"UPDATE positions SET next = ?, mark = ? WHERE {OWN} "
                "AND stream = ? AND epoch = ? AND next = ? RETURNING 1",
                (*end, *self.owner, stream, epoch, start),
            ):
                raise Outage(f"{stream} was taken over by another process")
        await self.run("COMMIT")

    async def abort(self):
        await self.call(self.db.rollback)

    async def adopt(self, previous):
        renaming = f"UPDATE OR REPLACE positions SET flow = ?, sink = ? WHERE {OWN} RETURNING 1"
        return len(await self.run(renaming, (*self.owner, *previous)))

    async def forget(self, streams):
        removal = f"DELETE FROM positions WHERE {OWN} AND stream = ?"
        await self.call(self.db.executemany, removal, [(*self.owner, each) for each in streams])

    async def text_fields(self):
        return frozenset()

    async def idle(self, ending):
        pass

    async def begin(self):
        if not self.db.in_transaction:
            await self.run("BEGIN IMMEDIATE")

    async def run(self, sql, values=()):
        return await self.call(lambda: self.db.execute(sql, values).fetchall())

    async def call(self, work, *arguments):
        try:
            return await in_thread(work, *arguments)
        except sqlite3.Error as error:  # locked, full or unreadable: the engine tries again
            raise Outage(f"{self.path}: {error}") from None
