"""Following a renamed flow or sink."""

from sqlite3 import Connection

import orjson
from msgspec.structs import replace

from . import letter_causes
from .inbox import pack, unpack
from .letters import REPLAY_QUEUE
from .store import Store

TABLES = (
    *("inbox_streams", "idempotency_keys", "letters", "inferred_types", "untold_letters"),
    *("revisions", "runs", "run_keys", "trigger_positions", "cursors"),
    *("schedules", "schedule_pauses", "last_events", "paused_flows", "backfills"),
)
OF_OLD = "instr(flow || ':', :old || ':') = 1"
"""The flow, and its `pipeline` tasks."""


async def rename_flow(store: Store, old: str, new: str) -> bool:
    """Hand everything kept for one flow to another. False if there was nothing."""
    names = {"old": old, "new": new}

    def update(database: Connection) -> bool:
        # The new name may have revisions and positions already. The further position wins.
        (shift,) = database.execute(
            "SELECT coalesce(max(number), 0) FROM revisions WHERE flow IN (:old, :new) "
            "AND EXISTS (SELECT 1 FROM revisions WHERE flow = :old)",
            names,
        ).fetchone()
        for statement in (
            "UPDATE revisions SET number = number + :shift WHERE flow = :new",
            "UPDATE runs SET revision = revision + :shift WHERE flow = :new",
            "DELETE FROM trigger_positions AS own WHERE flow = :new AND position <= "
            "(SELECT position FROM trigger_positions WHERE flow = :old AND stream = own.stream)",
        ):
            database.execute(statement, names | {"shift": shift})
        change = f"SET flow = :new || substr(flow, length(:old) + 1) WHERE {OF_OLD}"
        moved = sum(
            database.execute(f"UPDATE OR IGNORE {table} {change}", names).rowcount
            for table in TABLES
        )
        database.execute("DELETE FROM trigger_positions WHERE flow = :old", names)
        letter_causes.regroup(database)
        return moved > 0

    return await store.write(update)


async def rename_sink(store: Store, flow: str, old: str, new: str) -> None:
    """Hand a sink's dead letters to another, also those that are queued for replay."""

    def renamed(replay: bytes | None) -> bytes | None:
        if replay is None:
            return None
        details = orjson.loads(replay)
        if details["entry"] == old:
            details["entry"] = new
        if "sinks" in details:
            details["sinks"] = [new if each == old else each for each in details["sinks"]]
        return orjson.dumps(details)

    def renamed_in(events: bytes) -> bytes:
        return pack([replace(each, metadata=renamed(each.metadata)) for each in unpack(events)])

    def update(database: Connection) -> None:
        database.create_function("renamed", 1, renamed)
        database.create_function("renamed_in", 1, renamed_in)
        for statement in (
            "UPDATE OR IGNORE missed SET sink = :new WHERE sink = :old "
            "AND letter IN (SELECT id FROM letters WHERE flow = :flow)",
            "UPDATE OR IGNORE letters SET stage = :new, replay = renamed(replay) "
            "WHERE flow = :flow AND stage = :old",
            "UPDATE OR IGNORE cursors SET sink = :new WHERE flow = :flow AND sink = :old",
            "UPDATE inbox_events SET events = renamed_in(events) "
            "WHERE stream IN (SELECT id FROM inbox_streams WHERE flow = :flow AND queue = :queue)",
        ):
            names = {"flow": flow, "old": old, "new": new, "queue": REPLAY_QUEUE}
            database.execute(statement, names)
        letter_causes.regroup(database)

    await store.write(update)
