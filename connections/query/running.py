"""A query from start to end: parse, find the tables, push down, read, bind, and answer."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from itertools import chain
from typing import Any

from ...config.errors import Invalid
from ...engine.threads import in_thread
from ..databases.session import SESSIONS
from ..duckdb.syntax import Tree, descendants, to_tree
from . import pushdown
from .answer import Answer
from .binding import Binding
from .catalog import Catalog
from .constants import Connection, bind_parameters
from .databases import ask_database
from .explaining import explain
from .options import Progress, QueryOptions, Reach
from .parsing import parse
from .program import Program, rehearse
from .results import Result
from .runtime import Runtime
from .scratch import scratch_folder
from .source import METADATA, Given, Source, Wanted
from .table import Table
from .topics import Topic
from .uses import Use, find_uses

Uses = Mapping[Source, list[Use]]


@asynccontextmanager
async def run(
    sql: str, on: Any, reach: Reach, parameters: Mapping[str, Any], progress: Progress
) -> AsyncIterator[Answer]:
    async with AsyncExitStack() as stack:
        if on is None or isinstance(on, QueryOptions):
            yield await _over_tables(sql, on, reach, parameters, progress, stack)
        elif getattr(on, "kind", None) in SESSIONS:
            yield await stack.enter_async_context(ask_database(sql, on, parameters, progress))
        else:
            raise Invalid("a query needs a connection to Kafka, MySQL, PostgreSQL or DuckDB")


async def _over_tables(
    sql: str,
    options: QueryOptions | None,
    reach: Reach,
    parameters: Mapping[str, Any],
    progress: Progress,
    stack: AsyncExitStack,
) -> Answer:
    parsed = await in_thread(parse, sql)
    query, folder = parsed.tree, stack.enter_context(scratch_folder(reach.scratch))
    files = await stack.enter_async_context(AsyncExitStack())  # they outlast DuckDB's threads
    runtime = await stack.enter_async_context(Runtime.opened(folder, reach.memory_bytes))
    await runtime.run(bind_parameters, query, parameters, runtime.connection)

    uses: dict[Source, list[Use]] = defaultdict(list)
    async with AsyncExitStack() as clusters:
        catalog = Catalog(options, reach, progress, clusters)
        for use in find_uses(query):
            uses[await catalog.find(use, parsed.spelling(use.node))].append(use)
        await runtime.run(rehearse, query, [*chain(*uses.values())], runtime.connection, folder)
        wanted = await runtime.run(_push_down, uses, runtime.connection)
        if parsed.explain:
            plan = Given("plan", await explain(wanted))
            query = await in_thread(to_tree, "FROM plan")
            uses, wanted = {plan: list(find_uses(query))}, {plan: Wanted()}

        sources: dict[Table, Source] = {}
        for source, part in wanted.items():
            reserved = METADATA.keys() if isinstance(source, Topic) else ()
            table = files.enter_context(closing(Table(source.name, part, reserved, folder)))
            await _fill(table, source, keep=not _only_describes(query))
            sources[table] = source
        tables = {use: table for table, source in sources.items() for use in uses[source]}
        if _sorts(query):
            row_bytes = sum(each.nbytes // max(each.length, 1) for each in tables.values())
            most_rows = max((each.length for each in sources), default=0)
            await runtime.run(runtime.make_room_to_sort, most_rows, row_bytes)
        program = Program(query, tables, runtime.connection)
        bound = await Binding(program, sources, runtime).settle()

    result = await runtime.run(Result, program, bound, runtime, progress)
    stack.push_async_callback(in_thread, result.close)
    return result


def _push_down(uses: Uses, connection: Connection) -> dict[Source, Wanted]:
    topics = [use for source in uses if isinstance(source, Topic) for use in uses[source]]
    return {
        source: pushdown.of_topic(own, topics, connection)
        if isinstance(source, Topic)
        else Wanted(pushdown.fields_of(own))
        for source, own in uses.items()
    }


async def _fill(table: Table, source: Source, keep: bool) -> None:
    async with aclosing(source.read(table.wanted)) as chunks:
        async for chunk in chunks:
            await in_thread(table.add if keep else table.survey, chunk)


def _sorts(query: Tree) -> bool:
    return any(node.get("orders") or node.get("class") == "WINDOW" for node in descendants(query))


def _only_describes(query: Tree) -> bool:
    shown = query.get("from_table", {})
    inner = shown["query"] if shown.get("show_type") == "DESCRIBE" else {}
    return (
        len(list(find_uses(query))) == 1 and inner.get("from_table", {}).get("type") == "BASE_TABLE"
    )
