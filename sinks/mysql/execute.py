"""Running statements, and finding the rows that the server refuses or would alter."""

import re

import pyarrow as pa

from ...connections.mysql.client import STATEMENT_SECONDS, Client, Result, ServerError
from ...engine import cells
from ...engine.rows import Fault, Faults
from .statements import Lines

STATEMENT_BYTES = 64 << 10
"""The server parses statements of this size fastest."""
PACKET_BYTES = 2 << 20
"""Statements are sent together up to this, which saves round trips."""
PACKET_MARGIN = 1024
SUBQUERY_ROWS = 1242
BAD_ROW = {
    *(1048, 1263, 1364),  # null or missing
    *(1062, 1169, 1586, SUBQUERY_ROWS),  # duplicate
    *(1216, 1217, 1451, 1452),  # foreign key
    *(1118, 1264, 1265, 1406, 1690),  # too large
    *(1292, 1300, 1365, 1366, 1367, 1411, 1416, 1441, 3854, 3988),  # wrong value
    *(3140, 3141, 3156, 3157, 3751, 3752, 3903, 3904, 3905, 3906, 3907),  # JSON, and indexes on it
    *(1267, 1270, 1271, 1977),  # a character that the column cannot have
    *(3037, 3616, 3617, 3643, 4079, 6138),  # a wrong geometry or vector
    1526,  # no partition for the value
    *(1644, 3819, 4025),  # a trigger's SIGNAL, or a CHECK
}
"""Any other error is the server's trouble, not the row's, and is waited out."""
HARMLESS_WARNINGS = {1287, 1592, 1681, 3719}
"""Deprecations, and notes about the binary log."""
LOAD_REFUSED = {1148, 3948, 4166}
COLLISION = "it collides with another row on a unique index that is not the key"
ORPHAN = Fault("there is no row to patch, and a new one would lack a required column")


async def try_load(client: Client, statement: str, data: memoryview, count: int) -> bool:
    """LOAD DATA LOCAL turns errors into warnings, so it counts only if there were none."""
    try:
        _, result = await client.run(f"SAVEPOINT attempt; {statement}", data)
        if result.affected == count and not result.warnings:
            return True
    except ServerError as error:
        if error.code in LOAD_REFUSED:
            client.local_infile = False
        elif error.code not in BAD_ROW:
            raise
    await client.run("ROLLBACK TO attempt")
    return False


async def run_lines(client: Client, statement: Lines) -> tuple[Faults, int]:
    """Write every line that can be written. Returns the others, and the count of affected rows."""
    head, tail = statement.head.encode(), statement.tail.encode()
    room = client.max_packet - PACKET_MARGIN - len(head) - len(tail)
    faults: Faults = {}
    start, size, affected = 0, len(statement.lines), 0
    while start < len(statement.lines):
        lines = statement.lines[start : start + size]
        lines = lines[: cells.fitting(lines, min(room // 2, PACKET_BYTES)) or 1]
        body = cells.contents(lines)
        if len(body) > room:
            limit = f"max_allowed_packet is {client.max_packet}"
            faults[start] = Fault(f"the row takes {len(body)} bytes, and {limit}")
            start += 1
            continue
        results, refusal = await attempt(client, _packet(head, lines, tail), len(lines) == 1)
        if refusal is None:
            affected += sum(result.affected for result in results)
            if statement.must_match:
                faults |= {n: ORPHAN for n, each in enumerate(results, start) if not each.matched}
            start, size = start + len(lines), 2 * len(lines)
            continue
        if len(lines) == 1:
            faults[start] = fault_of(refusal)
            start += 1
        # Where the server names the row, the next attempt stops just short of it.
        row = None if statement.must_match else re.search(r" at row (\d+)$", refusal)
        size = max(1, min(int(row[1]), len(lines)) - 1 if row else len(lines) // 2)
    return faults, affected


def fault_of(refusal: str) -> Fault:
    column = re.search(r"[Cc]olumn (?:`.*`\.)?['`](.+?)['`]", refusal)
    return Fault(refusal.removesuffix(" at row 1"), column and column[1])


def _packet(head: bytes, lines: pa.Array, tail: bytes) -> bytes:
    wanted = max(STATEMENT_BYTES, 8 * (len(head) + len(tail)))
    step = len(lines) * wanted // len(cells.contents(lines)) + 1
    parts: list[bytes | memoryview] = [b"SAVEPOINT attempt"]
    for first in range(0, len(lines), step):
        parts += [b";", head, cells.contents(lines[first : first + step])[:-1], tail]
    return b"".join(parts)


async def attempt(
    client: Client, sql: bytes, undone: bool, seconds: float | None = STATEMENT_SECONDS
) -> tuple[list[Result], str | None]:
    """The results after the savepoint, or why it was all undone.

    `undone` says that there is one statement, which the server undoes itself if it fails.
    """
    try:
        _, *results = await client.run(sql, seconds=seconds)
        if (refusal := await _warning(client, results)) is None:
            return results, None
    except ServerError as error:
        if error.code not in BAD_ROW:
            raise
        refusal = COLLISION if error.code == SUBQUERY_ROWS else error.reason
        if undone:
            return [], refusal
    await client.run("ROLLBACK TO attempt", seconds=seconds)
    return [], refusal


async def _warning(client: Client, results: list[Result]) -> str | None:
    if not any(result.warnings for result in results):
        return None
    if len(results) > 1:  # the server remembers only the last statement's
        return "one of several statements gave a warning"
    found = await client.rows("SHOW WARNINGS")
    return next((text for _, code, text in found if int(code) not in HARMLESS_WARNINGS), None)
