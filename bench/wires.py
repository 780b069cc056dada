"""An order as other producers send it. Each encoder makes a key and a value from its JSON."""

import base64
import io
import json
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import fastavro
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FIELDS = {
    "order_id": "int64",
    "customer_name": "string",
    "customer_email": "string",
    "product_id": "int32",
    "price": "money",
    "quantity": "int32",
    "total": "money",
}
MONEY = [name for name, kind in FIELDS.items() if kind == "money"]
_decode = msgspec.json.Decoder(float_hook=Decimal).decode

_AVRO_TYPES = {
    "int64": "long",
    "int32": "int",
    "string": "string",
    "money": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
}
AVRO = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": name, "type": _AVRO_TYPES[kind]} for name, kind in FIELDS.items()],
}
_PARSED_AVRO = fastavro.parse_schema(AVRO)
_PROTO_FIELDS = [
    (kind.replace("money", "double"), name, number)
    for number, (name, kind) in enumerate(FIELDS.items(), 1)
]
_PROTO_BODY = " ".join(f"{kind} {name} = {number};" for kind, name, number in _PROTO_FIELDS)
SCHEMAS = {
    1: ("AVRO", json.dumps(AVRO)),
    2: ("PROTOBUF", f'syntax = "proto3"; message Order {{ {_PROTO_BODY} }}'),
}
"""By the id that an empty registry gives them."""


def _framed(schema: int, body: bytes) -> tuple[None, bytes]:
    return None, b"\0" + schema.to_bytes(4) + body


def _avro(line: bytes) -> tuple[None, bytes]:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, _PARSED_AVRO, _decode(line))
    return _framed(1, body.getvalue())


@cache
def _message() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="order.proto", syntax="proto3")
    add = file.message_type.add(name="Order").field.add
    for kind, name, number in _PROTO_FIELDS:
        add(name=name, number=number, type=f"TYPE_{kind.upper()}")
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))


def _protobuf(line: bytes) -> tuple[None, bytes]:
    first_message = b"\0"
    return _framed(2, first_message + _message()(**json.loads(line)).SerializeToString())


def _struct(name: str, fields: dict[str, Any], optional: bool = False) -> dict[str, Any]:
    listed = [
        {**({"type": kind, "optional": False} if isinstance(kind, str) else kind), "field": field}
        for field, kind in fields.items()
    ]
    return {"type": "struct", "fields": listed, "optional": optional, "name": name}


_DECIMAL = {
    "type": "bytes",
    "optional": False,
    "name": "org.apache.kafka.connect.data.Decimal",
    "version": 1,
    "parameters": {"scale": "2", "connect.decimal.precision": "12"},
}
_SOURCE = {
    "version": "3.4.0.Final",
    "connector": "mysql",
    "name": "shop",
    "ts_ms": 1_735_689_600_000,
    "snapshot": "false",
    "db": "shop",
    "table": "orders",
    "server_id": 1,
    "file": "binlog.000001",
    "pos": 0,
    "row": 0,
}
_ROW = _struct("shop.shop.orders.Value", FIELDS | dict.fromkeys(MONEY, _DECIMAL), optional=True)
_SOURCE_TYPES = {name: "string" if type(each) is str else "int64" for name, each in _SOURCE.items()}
_KEY = _struct("shop.shop.orders.Key", {"order_id": "int64"})
_ENVELOPE = _struct(
    "shop.shop.orders.Envelope",
    {
        "before": _ROW,
        "after": _ROW,
        "source": _struct("io.debezium.connector.mysql.Source", _SOURCE_TYPES),
        "op": "string",
        "ts_ms": "int64",
    },
)


def _debezium(line: bytes, schemas: bool) -> tuple[bytes, bytes]:
    """Without schemas, decimals are text, as under `decimal.handling.mode=string`."""
    row = _decode(line)
    for name in MONEY:
        unscaled = int(row[name] * 100).to_bytes(4, signed=True)
        row[name] = base64.b64encode(unscaled).decode() if schemas else str(row[name])
    key = {"order_id": row["order_id"]}
    source = _SOURCE | {"pos": 400 * row["order_id"]}
    event = {"before": None, "after": row, "source": source, "op": "c", "ts_ms": source["ts_ms"]}
    if schemas:
        key, event = {"schema": _KEY, "payload": key}, {"schema": _ENVELOPE, "payload": event}
    return msgspec.json.encode(key), msgspec.json.encode(event)


ENCODERS: dict[str, Callable[[bytes], tuple[bytes | None, bytes]]] = {
    "avro": _avro,
    "protobuf": _protobuf,
    "debezium": partial(_debezium, schemas=False),
    "debezium_schemas": partial(_debezium, schemas=True),
}
