"""Records as Kafka Connect and Debezium write them."""

import json
from base64 import b64encode

from headrace.engine.batch import Origin
from headrace.engine.messages import Messages, Position
from headrace.formats.envelopes.options import EnvelopeOptions
from headrace.formats.envelopes.unwrapping import unwrap
from headrace.formats.json import JsonDecoder, KeyDecoder

UNAVAILABLE = "__debezium_unavailable_value"
INT, TEXT, BYTES = ({"type": kind} for kind in ("int64", "string", "bytes"))


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def unscaled(number):
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def connect(name, kind, **parameters):
    return {"type": kind, "name": f"org.apache.kafka.connect.data.{name}", "parameters": parameters}


def debezium(name, kind, **parameters):
    return {"type": kind, "name": f"io.debezium.{name}", "parameters": parameters}


def decimal(precision, scale):
    sizes = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return connect("Decimal", "bytes", **sizes)


def array(items):
    return {"type": "array", "items": items}


def struct(fields, name=None):
    listed = [{**kind, "optional": True, "field": field} for field, kind in fields.items()]
    return {"type": "struct", "fields": listed, "optional": False, "name": name}


def wrapped(schema, payload):
    return compact({"schema": schema, "payload": payload})


class Table:
    """Its first column is its key."""

    def __init__(self, name="t", connector="postgresql", **columns):
        self.name, self.connector, self.columns = name, connector, columns
        self.key_name = next(iter(columns))
        row = struct(columns, f"shop.{name}.Value")
        source = struct({"table": TEXT}, f"io.debezium.connector.{connector}.Source")
        parts = {"before": row, "after": row, "source": source, "op": TEXT}
        self.schema = struct(parts, f"shop.{name}.Envelope")

    def payload(self, op, before=None, after=None):
        source = {"connector": self.connector, "ts_ms": 1748772000500, "table": self.name, "lsn": 7}
        return {"before": before, "after": after, "source": source, "op": op}

    def key(self, value):
        schema = struct({self.key_name: self.columns[self.key_name]})
        return wrapped(schema, {self.key_name: value})

    def event(self, op, *values, before=None):
        """Its key and its value."""
        row = dict(zip(self.columns, values, strict=False)) or None
        payload = self.payload(op, row, None) if op == "d" else self.payload(op, before, row)
        return self.key(values[0]) if values else None, wrapped(self.schema, payload)

    def tombstone(self, key):
        return self.key(key), None


def messages_of(events, start=0, partitions=1, topic="shop.t", **options):
    keys, values = map(list, zip(*events, strict=True))
    end = start + len(values)
    span = "log:changes@1", Position(start), Position(end), JsonDecoder(), values, range(start, end)
    messages = Messages(*span, 0, "event ", keys=keys, key_decoder=KeyDecoder())
    return unwrap(messages, EnvelopeOptions.model_validate(options), topic, partitions)


def decoded(events, **options):
    """The rows, the deletes, and the faults."""
    origin = Origin([messages_of(events, **options)])
    faults = origin.decode()
    return origin.rows, origin.deletes, faults


def texts(rows):
    """The fields that each row has."""
    found = [{} for _ in range(len(rows))]
    for name, column in rows.columns.items():
        cells = zip(found, column.values.to_pylist(), column.absent_mask().to_pylist(), strict=True)
        for row, value, absent in cells:
            if not absent:
                row[name] = value
    return found


def send(kafka, topic, events):
    keys, values = zip(*events, strict=True)
    kafka.send(topic, values, keys)
