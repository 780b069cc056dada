"""A table's key, taken from the records' Kafka keys."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...config.errors import Halt
from ...engine import cells
from ...engine.rows import EVERY_ROW, SOLE_KEY, Column, Fault, Faults, Rows, find_name
from .routing import Share, with_columns
from .table import Table

BARE_KEY = "_key"
"""The column for a key that is a bare value, in a table that we create."""
NO_KEY = (
    "the record has no Kafka key with this field; give the sink a key, or in Debezium set "
    "message.key.columns"
)


def key_of(table: Table | None, share: Share, keys: Rows) -> list[str]:
    """Its primary key. For a table that is missing, the fields of the first key that has any."""
    if table is None:
        given = keys.take(share.rows.record if len(share.rows) else share.deletes.record)
        if not (columns := given.present()):
            return [BARE_KEY]
        first = pc.index(next(iter(columns.values())).absent_mask(), False).as_py()
        return [name or BARE_KEY for name in given.slice(first, first + 1).present()]
    if not table.primary_key:
        raise Halt(f"the table {table.name} has no primary key to take Kafka's keys")
    return table.primary_key


def with_keys(share: Share, keys: Rows, key: Sequence[str]) -> tuple[Share, Faults]:
    """`keys` has a row for each record. Faults are by number in the batch."""
    rows, faults = _filled(share.rows, keys, key, compare=True)
    # A delete's own fields may be stand-ins, where its database sends only the key.
    deletes, bad = _filled(share.deletes, keys, key, compare=False)
    truncates = share.deletes.columns.get(EVERY_ROW)
    keyless = set(cells.where(truncates.values.is_valid())) if truncates else set()
    faults |= {len(rows) + n: fault for n, fault in bad.items() if n not in keyless}
    return Share(rows, deletes, share.numbers).without(faults), share.in_batch(faults)


def _filled(rows: Rows, keys: Rows, key: Sequence[str], compare: bool) -> tuple[Rows, Faults]:
    if not len(rows):
        return rows, {}
    faults: Faults = {}
    given: dict[str, Column] = {}
    for field, column in keys.take(rows.record).present().items():
        name = key[0] if field == SOLE_KEY and len(key) == 1 else find_name(field, key)
        if name is None:
            has = f"the field '{field}'" if field else "no fields"
            fault = Fault(f"its Kafka key has {has}, but the table's key is {', '.join(key)}")
            faults |= dict.fromkeys(cells.where(pc.invert(column.absent_mask())), fault)
        else:
            given[name] = _either(given[name], column) if name in given else column
    columns = {}
    for name in key:
        column = given.get(name) or Column.missing(len(rows))
        lacking = Fault(NO_KEY, name)
        faults = dict.fromkeys(cells.where(column.values.is_null()), lacking) | faults
        field = find_name(name, rows.columns) or name
        if compare and (own := rows.columns.get(field)):
            differ = cells.where(pc.not_equal(own.as_text(), column.as_text()))
            faults = dict.fromkeys(differ, Fault("its Kafka key has another value", name)) | faults
            column = _either(own, column)  # the value's type is known better than a bare key's
        columns[field] = column
    return with_columns(rows, columns), faults


def _either(first: Column, second: Column) -> Column:
    count = len(first.values)
    if not first.values.null_count:
        return first
    choice = pc.if_else(first.values.is_null(), pa.arange(count, 2 * count), pa.arange(0, count))
    return Column.concat([first, second]).take(choice)
