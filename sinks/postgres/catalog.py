"""A table, as the server's catalog describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import orjson

from ...config.errors import Halt
from ...connections.postgres.client import Client, literal
from ...connections.tables.table import OURS, Table, TableColumn
from ...connections.tables.widening import DECIMAL_DIGITS, Inferred
from .dialect import sql_type
from .storage import Storage, storage_of

DEFINITION = """
SELECT json_build_object(
  'kind', relkind, 'logged', relpersistence = 'p', 'comment', obj_description(c.oid, 'pg_class'),
  'rules', relhasrules, 'policies', row_security_active(c.oid), 'checks', relchecks > 0,
  'triggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY(parts)),
  'own_parent', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
  'columns', (
    SELECT json_agg(json_build_object(
      'name', attname, 'number', attnum, 'type', atttypid::int8, 'modifier', atttypmod,
      'not_null', attnotnull, 'identity', attidentity, 'generated', attgenerated <> '',
      'comment', col_description(c.oid, attnum),
      'default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                  WHERE adrelid = c.oid AND adnum = attnum AND atthasdef),
      'sequence', CASE WHEN attidentity <> '' THEN
        pg_get_serial_sequence(c.oid::regclass::text, attname) END,
      'collation', (SELECT oid::regcollation FROM pg_collation
                    WHERE oid = attcollation AND NOT collisdeterministic),
      'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum
                 WHERE enumtypid = atttypid)
    ) ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  'referring', ARRAY(SELECT unnest(conkey) FROM pg_constraint
                     WHERE conrelid = c.oid AND contype = 'f' ORDER BY 1),
  'depended_on', ARRAY(
    SELECT DISTINCT refobjsubid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid > 0
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE classid = tableoid AND oid = objid
                      AND contype IN ('p', 'u', 'n'))
      AND NOT EXISTS (SELECT FROM pg_index WHERE classid = 'pg_class'::regclass
                      AND indexrelid = objid AND indexprs IS NULL AND indpred IS NULL)
    ORDER BY 1),
  'unique', (
    SELECT json_agg(json_build_object(
      'columns', (indkey::int2[])[:indnkeyatts - 1], 'immediate', indimmediate,
      'whole', indrelid = c.oid AND indisvalid AND indpred IS NULL AND NOT indisexclusion
    ) ORDER BY NOT indisprimary, indexrelid)
    FROM pg_index WHERE indrelid = ANY(parts) AND (indisunique OR indisexclusion)
      AND (indrelid = c.oid OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)))
)
FROM pg_class c,
  LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))) tree(parts)
WHERE c.oid = to_regclass($1)
"""
"""It is asked in every transaction, so it is prepared."""
TYPE = r"""
SELECT CASE typtype WHEN 'e' THEN 'enum' ELSE typname END AS base, $2::int AS modifier,
  format_type(oid, $2) AS sql, typbasetype, typtypmod, typnotnull,
  pg_get_expr(typdefaultbin, 0) AS default,
  CASE WHEN typinput = 'array_in'::regproc THEN typelem END AS element,
  substring(0::money::text FROM '0(\D0+)') AS cents
FROM pg_type WHERE oid = $1
"""
REFUSED_KINDS = {
    "f": "a foreign table, whose rows cannot commit together with the positions",
    "m": "a materialized view",
}
LOOSE_KEYS = {"uuid": "uuid", "citext": "citext_ci"}
"""They stand in for a collation: values that differ in case are equal."""


@dataclass(frozen=True, kw_only=True)
class PostgresColumn(TableColumn):
    storage: Storage
    default: str = "NULL"
    """As SQL."""
    collate: str = ""
    """The clause that makes a copy of it compare as it does."""
    is_always_identity: bool = False


@dataclass(frozen=True, kw_only=True)
class PostgresTable(Table):
    own_columns: Mapping[str, PostgresColumn]
    """The same as `columns`."""
    takes_copy: bool
    """COPY passes rules by, and is refused under row security."""
    arbiters: frozenset[frozenset[str | None]]
    """The unique keys that ON CONFLICT can name."""


async def describe(client: Client, name: str, definition: str) -> PostgresTable:
    found = orjson.loads(definition)
    if not found["logged"]:
        raise Halt(
            f"{name} is unlogged, so a crash would empty it while its positions stay; "
            "use ALTER TABLE … SET LOGGED"
        )
    if found["kind"] not in "rpv":
        raise Halt(f"{name} is {REFUSED_KINDS.get(found['kind'], 'not a table')}")
    every = found["columns"] or []
    types = _Types(client)
    columns = {
        each["name"]: await _column(types, each, found) for each in every if not each["generated"]
    }
    names = {each["number"]: each["name"] for each in every}
    indexes = [
        (frozenset(map(names.get, each["columns"] + [0] * (not each["whole"]))), each["immediate"])
        for each in found["unique"] or ()
    ]
    keys = list(dict.fromkeys(key for key, _ in indexes))
    in_keys = [columns[name] for key in keys for name in key if name in columns]
    unreadable = any(
        each.type.kind == "text" and not (each.storage.has_one_spelling or each.collation)
        for each in in_keys
    )
    is_linked = found["triggers"] or found["rules"] or found["policies"]
    is_checked = found["checks"] or found["kind"] != "r" or len(columns) < len(every)
    return PostgresTable(
        name,
        dict(columns),
        keys,
        generated=frozenset(names.values()) - columns.keys(),
        ours=found["comment"] == OURS,
        is_linked=is_linked or unreadable,  # then nobody may judge keys by their text
        refers_to_itself=found["own_parent"],
        has_checks=is_linked or is_checked or not types.are_plain,
        definition=definition,
        own_columns=columns,
        takes_copy=not (found["rules"] or found["policies"]),
        arbiters=frozenset(() if found["rules"] else keys) - {k for k, now in indexes if not now},
    )


class _Types:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[tuple[int, int], Any] = {}
        self.are_plain = True
        """A value that fits is never refused."""

    async def resolve(self, oid: int, modifier: int) -> tuple[Storage, bool, str | None]:
        """Also whether a domain forbids null, and its default."""
        if (oid, modifier) not in self._known:
            (self._known[oid, modifier],) = await self._client.fetch(TYPE, oid, modifier)
        found = self._known[oid, modifier]
        if found["typbasetype"]:
            self.are_plain = False
            storage, not_null, default = await self.resolve(
                found["typbasetype"], found["typtypmod"]
            )
            return storage, not_null or found["typnotnull"], found["default"] or default
        element = (await self.resolve(found["element"], modifier))[0] if found["element"] else None
        storage = storage_of(found, element)
        self.are_plain &= storage.has_one_spelling or storage.type.kind not in ("text", "json")
        return storage, False, None


async def _column(
    types: _Types, found: Mapping[str, Any], table: Mapping[str, Any]
) -> PostgresColumn:
    storage, not_null, default = await types.resolve(found["type"], found["modifier"])
    default = found["default"] or default
    if sequence := found["sequence"]:
        default = f"nextval({literal(sequence)})"
    labels, collation = found["labels"], found["collation"]
    column = PostgresColumn(
        found["name"],
        replace(storage.type, choices=tuple(labels)) if labels else storage.type,
        storage.sql,
        nullable=not (not_null or found["not_null"]),
        has_default=bool(default) or table["kind"] == "v",
        auto_increment=(default or "").startswith("nextval("),
        comment=found["comment"] or "",
        indexed=found["number"] in table["depended_on"],
        collation=f"{collation}_ci" if collation else LOOSE_KEYS.get(storage.base),
        refers=found["number"] in table["referring"],
        storage=storage,
        default=default or "NULL",
        collate=f"COLLATE {collation}" if collation else "",
        is_always_identity=found["identity"] == "a",
    )
    return replace(column, comment="") if _is_redefined(column) else column


def _is_redefined(column: PostgresColumn) -> bool:
    """A comment stays when a person gives a column another type."""
    if not (inferred := Inferred.of(column)):
        return False
    kind = inferred.type
    if kind.kind == "decimal" and kind.digits not in DECIMAL_DIGITS:
        return True
    return kind.kind == "json" or bool(kind.max_chars) or sql_type(kind) != column.sql_type
