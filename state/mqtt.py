"""The sessions that MQTT brokers keep for us. Each function is for `Store`."""

import json
from sqlite3 import Connection
from typing import NamedTuple


class Kept(NamedTuple):
    owner: str
    filters: dict[str, bool]
    """Those that the session may have, each with whether its retained messages have been taken."""


def load(database: Connection, client: str) -> Kept | None:
    query = "SELECT owner, filters FROM mqtt_sessions WHERE client = ?"
    row = database.execute(query, (client,)).fetchone()
    return Kept(row[0], json.loads(row[1])) if row else None


def save(database: Connection, client: str, kept: Kept) -> None:
    row = client, kept.owner, json.dumps(kept.filters)
    database.execute("REPLACE INTO mqtt_sessions VALUES (?, ?, ?)", row)
