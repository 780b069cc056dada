"""The arguments of `headrace query`."""

import argparse
from pathlib import Path
from typing import Any

from . import add_command, pair

Options = dict[str, tuple[str, dict[str, Any]]]
"""From each flag to its key in a flow, and what argparse is told of it."""


def _flag(value: bool, summary: str) -> dict[str, Any]:
    return {"action": "store_const", "const": value, "help": summary}


OUTPUT_OPTIONS: Options = {
    "--format": (
        "format",
        {
            "choices": ["table", "csv", "jsonl", "parquet"],
            "help": "default: by the suffix of --output, else table",
        },
    ),
    "--no-header": ("header", _flag(False, "CSV without the column names")),
    "--separator": ("separator", {"metavar": "CHARACTER", "help": "of CSV; default: ,"}),
    "--quote": ("quote", {"choices": ["minimal", "all"], "help": "which values of CSV"}),
    "--null-marker": ("nullMarker", {"metavar": "TEXT", "help": "NULL in CSV; default: nothing"}),
    "--line-end": ("lineEnd", {"choices": ["lf", "crlf"], "help": "of CSV"}),
    "--no-guard-formulas": ("guardFormulas", _flag(False, "put no ' before =1+1 in CSV")),
}
READER_OPTIONS: Options = {
    "--value-format": ("format", {"metavar": "FORMAT", "help": "such as json, avro, csv or text"}),
    "--envelope": ("envelope", {"choices": ["connect", "debezium"], "help": "around each record"}),
    "--values-as-sent": ("valuesAsSent", _flag(True, "take change events without schemas")),
    "--skip-undecodable": ("skipUndecodable", _flag(True, "count bad records, and go on")),
    "--tombstones": ("tombstones", {"choices": ["skip", "keep"], "help": "default: skip"}),
}


def add_to(commands: Any) -> None:
    command = add_command(commands, "query", _query, "run SQL on topics or a database", remote=True)
    pairs: dict[str, Any] = {"type": pair, "action": "append", "default": []}
    text = command.add_mutually_exclusive_group().add_argument
    text("sql", nargs="?", metavar="SQL", help="default: from standard input")
    text("-f", "--file", type=Path, help="read the SQL from a file")
    add = command.add_argument
    add("-c", "--connection", metavar="C", help="a name or a URL; default: the project's only one")
    add("-p", "--param", **pairs, metavar="NAME=TEXT", help="for :NAME; or NAME:=JSON")
    add("--memory", metavar="SIZE", help="for sorting, grouping and joining; default: 256MiB")
    add("-q", "--quiet", action="store_true", help="no progress and no closing count")

    add = command.add_argument_group("the answer").add_argument
    add("-o", "--output", metavar="FILE", help="it appears whole, or not at all")
    for flag, (_, keys) in OUTPUT_OPTIONS.items():
        add(flag, dest=flag, **keys)

    add = command.add_argument_group("how topics are read").add_argument
    for flag, (_, keys) in READER_OPTIONS.items():
        add(flag, dest=flag, **keys)
    add("--read", **pairs, metavar="KEY=TEXT", help="any key of kafkaQuery; or KEY:=JSON")


def _query(arguments: argparse.Namespace) -> int:
    from ..query import query

    return query(arguments)
