"""From a query's text to its syntax tree, with nothing in it but reading."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import duckdb

from ...config.errors import Invalid
from ..duckdb.syntax import TABLE_FUNCTIONS, Tree, Unparsed, descendants, function_name, to_tree

MAX_BYTES = 1 << 20
OPEN_PIVOT = "__pivot"
"""The list of values, where a PIVOT leaves them to the data."""

_EXPLAIN = re.compile(rb"(?is)(?:\s|--[^\n]*\n|/\*.*?\*/)*+(explain)\b")
_BARE_TABLE = re.compile(
    rb"(?i)(?:\b(?:from|join|desc|describe|summarize|pivot|unpivot)\s|,)\s*"
    rb"(?!(?:select|from|where)\s)(?=(\w(?:[\w.]|-(?!-))*))"
)
_AFTER_PIVOT_COLUMN = {b",", b")", b";", b"", b"using", b"group", b"order", b"limit"}


@dataclass(frozen=True)
class Parsed:
    tree: Tree
    text: bytes
    """What the places in the tree refer to."""
    explain: bool

    @property
    def parameters(self) -> frozenset[str]:
        nodes = descendants(self.tree)
        return frozenset(node["identifier"] for node in nodes if node.get("class") == "PARAMETER")

    def spelling(self, node: Tree) -> bytes:
        start = node["query_location"]
        return self.text[start : start + node["query_location_length"]]


def parse(sql: str) -> Parsed:
    try:
        text = sql.encode()
        if len(text) > MAX_BYTES or 0 in text:
            raise ValueError("a query has at most 1 MiB, and no NUL character")
        if explain := _EXPLAIN.match(text):
            text = text[: explain.start(1)] + b" " * len(explain[1]) + text[explain.end() :]
        tree, text = _with_bare_tables(_close_pivots(text))
        for node in descendants(tree):
            _check(node)
    except RecursionError:
        raise Invalid("the query is nested too deeply") from None
    except ValueError as error:
        raise Invalid(str(error)) from None
    return Parsed(tree, text, bool(explain))


def _check(node: Tree) -> None:
    if node.get("type") != "TABLE_FUNCTION":
        return
    if (name := function_name(node["function"])) not in TABLE_FUNCTIONS:
        raise ValueError(f"{name}() is not allowed; name a file as a table: FROM 'orders.csv'")


def _with_bare_tables(text: bytes) -> tuple[Tree, bytes]:
    """`FROM order-events` is no SQL, so it can mean nothing but that table."""
    quoted: list[str] = []
    errors: list[ValueError] = []
    while True:
        try:
            tree = to_tree(text.decode())
            break
        except Unparsed as error:
            line = text.count(b"\n", 0, error.position) + 1
            errors.append(ValueError(f"line {line} of the query: {error}"))
            spans = (found.span(1) for found in _BARE_TABLE.finditer(text))
            start, end = next((s for s in spans if s[0] <= error.position < s[1]), (0, 0))
            if start == end:
                raise errors[-1] from None
            quoted.append(text[start:end].decode())
            text = b'%b"%b"%b' % (text[:start], text[start:end], text[end:])
    tables = {node["table_name"] for node in descendants(tree) if node.get("type") == "BASE_TABLE"}
    for name, complaint in zip(quoted, errors, strict=True):
        if name not in tables:
            raise complaint
    return tree, text


def _close_pivots(text: bytes) -> bytes:
    """DuckDB gives no tree for `PIVOT t ON a`, but does for `PIVOT t ON a IN some_enum`."""
    if b"pivot" not in text.lower():
        return text
    starts: list[int] = []
    with suppress(duckdb.Error):
        starts = [start for start, _ in duckdb.tokenize(text.decode())]
    waiting_for: dict[int, bytes] = {}
    depth, gaps = 0, []
    for start, end in pairwise([*starts, len(text), len(text)]):
        word, state = text[start:end].strip().lower(), waiting_for.get(depth)
        if word == b"pivot" or (word, state) in ((b"on", b"pivot"), (b"in", b"on")):
            waiting_for[depth] = word
        elif state in (b"on", b"in") and word in _AFTER_PIVOT_COLUMN:
            gaps += [start] * (state == b"on")
            waiting_for[depth] = b"on" if word == b"," else b""
        elif word == b"join":
            waiting_for[depth] = b""
        depth += (word in (b"(", b"[")) - (word in (b")", b"]"))
    for number, gap in enumerate(reversed(gaps)):
        text = b"%b IN %b%d %b" % (text[:gap], OPEN_PIVOT.encode(), number, text[gap:])
    return text
