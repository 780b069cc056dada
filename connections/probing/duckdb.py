"""DuckDB, which is a file: there is only one step."""

from ...config.duckdb import DuckDbFile
from ..databases.reading import list_tables
from .steps import Failed, Trail, counted


async def probe(database: DuckDbFile, trail: Trail) -> None:
    async with trail.step("open"):
        if not database.path.exists():
            cure = "Check the path. If a sink is to make the file, run its flow once."
            raise Failed("open", f"there is no file {database.path}", cure)
        trail.passed("open", counted(len(await list_tables(database)), "table"))
