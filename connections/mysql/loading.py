"""LOAD DATA LOCAL, for which the server only warns where it would otherwise refuse."""

import codecs
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from ...config.errors import Failure
from ...engine.threads import in_thread
from .client import UPLOAD_PACKET_BYTES
from .script import Statement
from .session import Session

DUPLICATE = {1062, 1586}
ABOUT_THE_STATEMENT = {1287, 1592, 1681, 3719}
"""Deprecated syntax, and what is unsafe for statement-based replication."""
NOT_ROLLED_BACK = 1196
LINE_ENDS = {"\n": r"'\n'", "\r\n": r"'\r\n'", "\r": r"'\r'"}


def loads_local_file(statement: Statement) -> bool:
    return statement.verb == "LOAD" and "LOCAL" in statement.words[:4]


async def load(session: Session, statement: Statement, path: Path) -> int:
    """Send this file, whichever one the statement names. Returns how many rows were stored."""
    session.check_escapes(statement)
    words, alone = statement.words, session.commits_each_statement
    with path.open("rb") as file:
        start = (await in_thread(file.read, UPLOAD_PACKET_BYTES)).removeprefix(codecs.BOM_UTF8)
        _check_line_ends(words, start)
        charset = await _other_charset(session, words)
        # Not BEGIN, which would release the locks of a LOCK TABLES.
        await session.run("SET sql_notes=1, max_error_count=65535" + ", autocommit=0" * alone)
        packets = _packets(start, file, charset)
        (result,) = await session.run(statement.text, packets, seconds=None)
    # "Records: 3  Deleted: 0  Skipped: 1  Warnings: 1", after a byte for its length.
    records, _, skipped, warnings = map(int, re.findall(rb"\d+", result.message[1:]))
    ignores_duplicates = words[words.index("INTO") - 1] == "IGNORE"
    if skipped or warnings:
        await _refuse_changes(session, skipped, warnings, ignores_duplicates)
    if alone:
        await session.run("SET autocommit=1", seconds=None)  # which commits
    return records - skipped


async def _other_charset(session: Session, words: list[str]) -> str | None:
    """The database's, if the server will read the file in it and it is not UTF-8."""
    if {"CHARACTER", "CHARSET"}.intersection(words):
        return None
    ((charset,),) = await session.rows("SELECT @@character_set_database LIMIT 1")
    return None if charset.startswith(("utf8", "binary")) else charset


async def _packets(part: bytes, file: IO[bytes], charset: str | None) -> AsyncIterator[bytes]:
    while part:
        if charset and _is_utf8_beyond_ascii(part):
            raise Failure(
                f"the file is UTF-8, but the server would read it as {charset}; "
                "write CHARACTER SET utf8mb4 after the table's name"
            )
        yield part
        part = await in_thread(file.read, UPLOAD_PACKET_BYTES)


def _is_utf8_beyond_ascii(part: bytes) -> bool:
    text = part.decode(errors="ignore")
    cut_at_its_ends = 6
    return not text.isascii() and len(part) - len(text.encode()) <= cut_at_its_ends


def _check_line_ends(words: list[str], start: bytes) -> None:
    """With the wrong ones, a last column keeps its CR, or the whole file is taken for a header."""
    if words[1] != "DATA" or not (found := re.search(rb"\r?\n", start) or re.search(rb"\r", start)):
        return
    clause = words[words.index("LINES") :][:7] if "LINES" in words else []
    stated = clause[clause.index("TERMINATED") + 2] if "TERMINATED" in clause[:5] else r"'\n'"
    stated = stated[1:-1].replace(r"\r", "\r").replace(r"\n", "\n")
    if stated not in LINE_ENDS or stated == (actual := found[0].decode()):
        return
    if stated == "\n" and actual == "\r\n":
        fits = any(r"\r" in word for word in words)  # it takes the CR off by itself
    else:
        fits = bool(re.search(stated.encode() + rb"(?!\n)", start))
    if not fits:
        raise Failure(
            f"the file's lines end in {LINE_ENDS[actual]}, but the statement expects "
            f"{LINE_ENDS[stated]}; write LINES TERMINATED BY {LINE_ENDS[actual]}"
        )


async def _refuse_changes(
    session: Session, skipped: int, warnings: int, ignores_duplicates: bool
) -> None:
    listed = [(int(code), text) for _, code, text in await session.rows("SHOW WARNINGS")]
    causes = [
        text
        for code, text in listed
        if code not in ABOUT_THE_STATEMENT and not (ignores_duplicates and code in DUPLICATE)
    ]
    explained = sum(code in ABOUT_THE_STATEMENT for code, _ in listed)
    explained += skipped if ignores_duplicates else 0
    if not causes and warnings <= explained and (ignores_duplicates or not skipped):
        return
    count = max(warnings, skipped) - (explained if causes else 0)
    cause = causes[0] if causes else f"{skipped:,} rows skipped and {warnings:,} warnings"
    more = f" (and {count - 1:,} more)" if causes and count > 1 else ""
    outcome = await _roll_back(session)
    raise Failure(f"the server had to alter or drop a value: {cause}{more}. {outcome}")


async def _roll_back(session: Session) -> str:
    await session.run("ROLLBACK", seconds=None)
    if any(int(code) == NOT_ROLLED_BACK for _, code, _ in await session.rows("SHOW WARNINGS")):
        return "The table's engine cannot roll back, so the rows are in it as they were altered"
    return "The load was rolled back"
