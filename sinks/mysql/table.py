"""What a table is, as the server describes it."""

import re
from dataclasses import replace
from typing import Any

from ...config import types
from ...config.errors import Halt
from ...config.types import ColumnType
from ...connections.mysql.client import Client, identifier, literal
from ...connections.tables.table import OURS, Table, TableColumn

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
SPATIAL = re.compile("geom|point|linestring|polygon|vector")
LONGEST_TIME = 839 * 3600 - 1
FIRST_DATE, LAST_DATE = -62135596800, 253402300799


def charset(table: Table) -> str:
    """The table's option, as SQL."""
    found = re.search(r"\n\) ENGINE=.*? (DEFAULT CHARSET=\w+(?: COLLATE=\w+)?)", table.definition)
    return found[1] if found else ""


def definition_of(table: Table, column: str) -> str:
    line = table.definition.partition(f"\n  {identifier(column)} ")[2].partition("\n")[0]
    return line.removesuffix(",")


def show_definition(name: str) -> str:
    """Statements that lock a table's definition until the transaction ends, and show it.

    It comes as bytes, since MariaDB shows a binary default as it is.
    """
    return (
        f"SELECT 1 FROM {identifier(name)} LIMIT 0; SET character_set_results = binary;"
        f"SHOW CREATE TABLE {identifier(name)}; SET character_set_results = utf8mb4"
    )


def stable(definition: bytes) -> str:
    return re.sub(r" AUTO_INCREMENT=\d+", "", definition.decode(errors="surrogateescape"))


async def describe(client: Client, name: str, definition: str) -> Table:
    if not re.search(r"\n\) ENGINE=InnoDB", definition):
        raise Halt(f"{name} is not an InnoDB table, so its rows cannot commit with their positions")
    described, indexes, triggers = await client.run(
        "SELECT column_name, data_type, column_type, is_nullable, column_default, extra, "
        "character_maximum_length, numeric_precision, numeric_scale, datetime_precision, "
        "collation_name, column_comment FROM information_schema.columns "
        f"WHERE table_schema = DATABASE() AND table_name = {literal(name)} "
        f"ORDER BY ordinal_position; SHOW INDEX FROM {identifier(name)};"
        "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = DATABASE() "
        f"AND event_object_table = {literal(name)}"
    )
    unique: dict[str, set[str | None]] = {}
    indexed = set()
    for _, repeats, index, _, column, _, _, prefix, *_ in indexes.rows:
        if repeats == "0":
            unique.setdefault(index, set()).add(None if prefix else column)
        if index != "PRIMARY":
            indexed.add(column)
    columns, generated = {}, set()
    for row in described.rows:
        column, data_type, sql_type, nullable, default, extra, *rest = map(_text, row)
        *sizes, collation, comment = rest
        if re.search("(VIRTUAL|STORED) GENERATED", extra):
            generated.add(column)
            continue
        if f"CHECK (json_valid({identifier(column)}))" in definition:  # MariaDB's JSON
            column_type = types.JSON
        else:
            numbers = (None if size is None else int(size) for size in sizes)
            unnamed = _type_of(data_type, sql_type, collation or "", *numbers)
            column_type = replace(unnamed, name=sql_type[:60])
        numbered = "auto_increment" in extra
        no_default = default is None or (client.mariadb and default == "NULL")
        columns[column] = TableColumn(
            name=column,
            type=column_type,
            sql_type=data_type,
            nullable=nullable == "YES",
            has_default=numbered or not no_default,
            auto_increment=numbered,
            collation=None if (collation or "").endswith("_bin") else collation,
            comment=comment,
            indexed=column in indexed,
            refers=f"FOREIGN KEY ({identifier(column)})" in definition,
            is_large=data_type.endswith(("text", "blob")),
            is_flag=data_type == "tinyint",
        )
    return Table(
        name,
        columns,
        [frozenset(parts) for parts in unique.values()],
        frozenset(generated),
        ours=f"COMMENT='{OURS}'" in definition,
        is_linked=bool(triggers.rows) or "FOREIGN KEY" in definition,
        refers_to_itself=f" REFERENCES {identifier(name)} (" in definition,
        definition=definition,
    )


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _type_of(
    data_type: str,
    sql_type: str,
    collation: str,
    length: int | None,
    precision: int | None,
    scale: int | None,
    fraction: int | None,
) -> ColumnType:
    unsigned = "unsigned" in sql_type
    if bits := INTEGER_BITS.get(data_type):
        low = 0 if unsigned else -(2 ** (bits - 1))
        return ColumnType("integer", low=low, high=low + 2**bits - 1)
    match data_type:
        case "bit":
            return ColumnType("integer", low=0, high=2 ** (precision or 1) - 1)
        case "year":
            return ColumnType("integer", low=1901, high=2155)
        case "float" | "double" if scale is None:
            return ColumnType("double", digits=6 if data_type == "float" else 15)
        case "decimal" | "float" | "double":  # FLOAT(7,2) rounds as a decimal does
            return replace(
                types.decimal_type(precision or 0, scale or 0), low=0 if unsigned else -1
            )
        case "date":
            return ColumnType("date", low=FIRST_DATE, high=LAST_DATE)
        case "datetime":
            return ColumnType("timestamp", scale=fraction or 0, low=FIRST_DATE, high=LAST_DATE)
        case "timestamp":
            return ColumnType("timestamp", scale=fraction or 0, low=1, high=2**31 - 1)
        case "time":
            return ColumnType("time", scale=fraction or 0, low=-LONGEST_TIME, high=LONGEST_TIME)
        case "json":
            return ColumnType("json", float_numbers=True)
        case "enum":
            choices = re.findall(r"'((?:[^']|'')*)'", sql_type)
            return ColumnType(
                "text", choices=tuple(c.replace("''", "'").replace("\\\\", "\\") for c in choices)
            )
    if SPATIAL.search(data_type):
        return types.BINARY
    if "binary" in data_type or "blob" in data_type:
        return ColumnType("binary", max_bytes=length, padded=data_type == "binary")
    return ColumnType(
        "text",
        max_chars=length if data_type.endswith("char") else None,
        max_bytes=length if data_type.endswith("text") and collation.startswith("utf8") else None,
        padded=data_type == "char",
        basic_plane=collation.startswith(("utf8mb3_", "utf8_", "ucs2_")),
    )
