"""Schema registries for tests: Apicurio, and a stand-in for what Apicurio cannot be made to do."""

import asyncio
import io
import json
import re
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import SerializationContext

from harness import unique
from headrace.connections.kafka.decoding import Decoding
from headrace.connections.kafka.options import RecordOptions
from headrace.engine.batch import decode_all, group
from headrace.engine.messages import Messages, Parcel, Position
from registries import Apicurio


def record(name="Order", /, **fields):
    """An Avro schema. A field is a type, or a tuple of a type and more of the field's keys."""
    pairs = {key: each if isinstance(each, tuple) else (each, {}) for key, each in fields.items()}
    listed = [{"name": key, "type": kind, **more} for key, (kind, more) in pairs.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def framed(id, body):
    return b"\0" + id.to_bytes(4) + body


def avro_bytes(schema, value):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


class _Registry:
    def connection(self, kafka=None, **keys):
        registry = {"url": self.url, **keys}
        return {"url": kafka.url if kafka else "kafka://127.0.0.1:1", "schemaRegistry": registry}

    def trigger(self, kafka, topic, **keys):
        return kafka.trigger(topic, connection=self.connection(kafka), **keys)

    def serializer(self, kind, schema, topic=None, part="value"):
        """One of Confluent's, as a function from a value to its bytes."""
        client = SchemaRegistryClient({"url": self.url})
        settings = {"subject.name.strategy.type": "TOPIC"}
        if kind.__name__ == "ProtobufSerializer":
            serialize = kind(schema, client, settings)
        else:
            text = json.dumps(schema) if isinstance(schema, dict | list | str) else schema
            serialize = kind(schema_registry_client=client, schema_str=text, conf=settings)
        context = SerializationContext(topic or unique("topic"), part)
        return lambda value: serialize(value, context)

    def decode(self, records, wanted=None, **options):
        """The batches that a flow would get, with no broker."""

        async def main():
            given = RecordOptions.model_validate({"connection": self.connection()} | options)
            span = Position(0), Position(len(records))
            whole = Messages("s", *span, None, records, range(len(records)), 0, "")
            runs = [each async for each in Decoding(given, wanted).with_decoders(whole, "t")]
            lots = group([Parcel(each, frozenset("s")) for each in runs])
            return [batch for lot in lots async for batch in decode_all(lot)]

        return asyncio.run(main())

    def cells(self, records, **options):
        """For each record, the text of each field that it has, or why it is a dead letter."""
        found = {}
        for batch in self.decode(records, **options):
            offsets = [offset for part in batch.origin.parts for offset in part.offsets]
            found |= {offsets[n]: {} for n in batch.rows.record.to_pylist()}
            for name, column in batch.rows.columns.items():
                parts = batch.rows.record, column.values, column.absent_mask()
                for n, cell, absent in zip(*(each.to_pylist() for each in parts), strict=True):
                    found[offsets[n]] |= {} if absent else {name: cell}
            for each in batch.letters:
                found[each.position] = f"{each.field}: {each.reason}" if each.field else each.reason
        return [found[n] for n in range(len(records))]


class RealRegistry(_Registry):
    def __init__(self, url):
        self.url = url


class StandIn(_Registry):
    """It answers on loopback as Confluent's registry is documented to."""

    def __init__(self, tls=None):
        self.schemas, self.subjects, self.requests = {}, {}, []
        self.authorization = None
        self.answer = None
        """A status and a body to give in place of any other."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self._server.handle_error = lambda *_: None  # a client may hang up, or fail a handshake
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, kind="AVRO", references=(), subject=None, id=None):
        """A reference is the name of a subject, whose first version it means."""
        entry = {"schema": schema if kind == "PROTOBUF" else json.dumps(schema), "schemaType": kind}
        entry["references"] = [{"name": n, "subject": n, "version": 1} for n in references]
        return self._add(entry, subject, id)

    def _add(self, entry, subject, id=None):
        known = (n for n, each in self.schemas.items() if each == entry)
        id = id or next(known, max(self.schemas, default=0) + 1)
        self.schemas[id] = entry
        if id not in (versions := self.subjects.setdefault(subject, [])):
            versions.append(id)
        return id

    def avro(self, schema, value):
        return framed(self.register(schema), avro_bytes(schema, value))

    def respond(self, path, body):
        if path == "/schemas/types":
            return 200, ["AVRO", "JSON", "PROTOBUF"]
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            entry = self.schemas.get(int(found[1]))
            return (200, entry) if entry else (404, {"error_code": 40403})
        if not (found := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject = unquote(found[1])
        if body:
            id = self._add(
                {k: body[k] for k in ("schema", "schemaType", "references") if k in body}, subject
            )
        elif subject in self.subjects:
            id = self.subjects[subject][int(found[3]) - 1]
        else:
            return 404, {"error_code": 40401}
        version = self.subjects[subject].index(id) + 1
        return 200, {"id": id, "subject": subject, "version": version, **self.schemas[id]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server.registry
        registry.requests.append(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if registry.authorization not in (None, self.headers["Authorization"]):
            status, body = 401, {"error_code": 401, "message": f"{self.headers['Authorization']}?"}
        else:
            path = self.path.partition("?")[0]
            status, body = registry.answer or registry.respond(path, sent and json.loads(sent))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    stand_in = StandIn()
    yield stand_in
    stand_in.close()


@pytest.fixture
def apicurio():
    server = Apicurio(unique("scratch"), scratch=True)
    try:
        server.start()
        yield RealRegistry(server.url)
    finally:
        server.stop(signal.SIGKILL)
        shutil.rmtree(server.folder)
