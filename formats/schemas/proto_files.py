"""Protobuf's schemas as descriptors. A registry gives them compiled, or as `.proto` text."""

import base64
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from ...config.errors import Outage
from . import BadSchema, Source

COMPILE_SECONDS = 60
MAIN = "registered schema.proto"
GOOGLE = {
    "protobuf": "any source_context type api descriptor duration empty field_mask struct "
    "timestamp wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "money month phone_number postal_address quaternion timeofday",
}
"""These and Confluent's own need no reference. Each comes after those that it imports."""
CONFLUENT = [
    """name: "confluent/type/decimal.proto" package: "confluent.type" syntax: "proto3"
    message_type { name: "Decimal"
      field { name: "value" number: 1 type: TYPE_BYTES }
      field { name: "precision" number: 2 type: TYPE_UINT32 }
      field { name: "scale" number: 3 type: TYPE_INT32 } }""",
    """name: "confluent/type/variant.proto" package: "confluent.type" syntax: "proto3"
    message_type { name: "Variant"
      field { name: "metadata" number: 1 type: TYPE_BYTES }
      field { name: "value" number: 2 type: TYPE_BYTES } }""",
    """name: "confluent/meta.proto" package: "confluent" syntax: "proto3"
    dependency: "google/protobuf/descriptor.proto"
    message_type { name: "Meta"
      field { name: "doc" number: 1 type: TYPE_STRING }
      field { name: "params" number: 2 label: LABEL_REPEATED
        type_name: ".confluent.Meta.ParamsEntry" }
      field { name: "tags" number: 3 label: LABEL_REPEATED type: TYPE_STRING }
      field { name: "rules" number: 4 label: LABEL_REPEATED type_name: ".confluent.Rule" }
      nested_type { name: "ParamsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING }
        field { name: "value" number: 2 type: TYPE_STRING } } }
    message_type { name: "Rule"
      field { name: "name" number: 1 type: TYPE_STRING }
      field { name: "doc" number: 2 type: TYPE_STRING }
      field { name: "expr" number: 3 type: TYPE_STRING }
      field { name: "sql" number: 4 type: TYPE_STRING } }"""
    + "".join(
        f""" extension {{ name: "{name}_meta" number: 1088 type_name: ".confluent.Meta"
        extendee: ".google.protobuf.{name.title().replace("_", "")}Options" }}"""
        for name in ("file", "message", "field", "enum", "enum_value")
    ),
]


def _built_in() -> dict[str, Any]:
    modules = [f"google.{part}.{name}_pb2" for part in GOOGLE for name in GOOGLE[part].split()]
    files = [
        *(
            FileDescriptorProto.FromString(import_module(m).DESCRIPTOR.serialized_pb)
            for m in modules
        ),
        *(text_format.Parse(text, FileDescriptorProto()) for text in CONFLUENT),
    ]
    return {each.name: each for each in files}


BUILT_IN = _built_in()


def load(source: Source) -> tuple[Any, Any]:
    """The schema's file as it was declared, and the pool that has its messages."""
    files = dict(BUILT_IN)
    for name, text in [*source.references.items(), (MAIN, source.text)]:
        if name not in files:
            files[name] = _compiled(text) or _compile(text, files.values())
            files[name].name = name
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str) -> None:
        if name not in files:
            raise BadSchema(f"it imports '{name}', but has no such reference")
        if name not in added:
            added.add(name)
            for needed in files[name].dependency:
                add(needed)
            pool.Add(files[name])

    try:
        add(MAIN)
    except TypeError as error:
        raise BadSchema(f"it is not a Protobuf schema: {error}") from None
    return files[MAIN], pool


def _compiled(text: str) -> Any:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None


def _compile(text: str, known: Iterable[Any]) -> Any:
    """In a process of its own, since protoc prints its errors, and may end the process."""
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--proto_path=."]
    command += ["--descriptor_set_in=known", "--descriptor_set_out=compiled", "schema.proto"]
    try:
        with tempfile.TemporaryDirectory(prefix="headrace-") as name:
            folder = Path(name)
            (folder / "schema.proto").write_text(text, encoding="utf-8")
            (folder / "known").write_bytes(FileDescriptorSet(file=known).SerializeToString())
            done = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=COMPILE_SECONDS, check=False
            )
            if done.returncode == 0:
                (file,) = FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file
                _put_maps_last(file.message_type)
                return file
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Outage(f"cannot compile a Protobuf schema: {error}") from None
    lines = done.stderr.decode(errors="replace").splitlines()
    said = [line for line in lines if line.startswith("schema.proto:") and "warning:" not in line]
    if not said:
        raise Outage(f"cannot compile a Protobuf schema: {lines[-1] if lines else 'protoc ended'}")
    raise BadSchema(f"it does not compile: {said[0]}")


def _put_maps_last(messages: Any) -> None:
    """A header counts the messages in the text, and not those that protoc adds for maps."""
    messages.sort(key=lambda each: each.options.map_entry)
    for each in messages:
        _put_maps_last(each.nested_type)
