"""The OpenAPI document, from the operations' own models."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from . import PREFIX
from .operation import Download, Operation, Reply
from .responses import Problem

Schema = dict[str, Any]
SCHEMAS = "#/components/schemas/"
MALFORMED = {
    "description": "It is not HTTP, or its URL or a header has more than 8,190 bytes.",
    "content": {"text/plain": {}},
}
PROBLEMS = {
    "401": "The token is missing or wrong.",
    "403": "The token can only read, or another site's page made the request.",
    "404": "There is no such thing.",
    "409": "It is not in a state for this.",
    "413": "The request is too large.",
    "422": "The request, or a flow, is invalid.",
    "429": "There have been too many wrong tokens.",
    "503": "Something that it needs is unavailable.",
}
ABOUT = (
    "Send the token as `Authorization: Bearer`. Kestra's tenant may follow the prefix, as in "
    "`/api/v1/main/flows`. Numbers are exact, and may have more digits than a float."
)


def document(operations: Sequence[Operation[Any, Any]]) -> Schema:
    models: list[tuple[type[Reply], JsonSchemaMode]] = [(Problem, "serialization")]
    for each in operations:
        models += [(each.ask, "validation"), *((m, "serialization") for m in _replies(each))]
    references, top = models_json_schema(
        list(dict.fromkeys(models)), ref_template=SCHEMAS + "{model}"
    )
    schemas = top["$defs"]
    paths: dict[str, Schema] = {}
    for each in sorted(operations, key=lambda each: each.path):
        ask = schemas[references[each.ask, "validation"]["$ref"].removeprefix(SCHEMAS)]
        reply = next((references[model, "serialization"] for model in _replies(each)), None)
        summary, _, rest = (inspect.getdoc(each.function) or "").partition("\n\n")
        paths.setdefault(PREFIX + each.path, {})[each.method.lower()] = {
            "operationId": each.name,
            "tags": [each.path.split("/")[1]],
            "summary": summary,
            "description": rest,
            **_request(each, ask),
            "responses": _success(each, reply)
            | {"400": MALFORMED}
            | {status: {"$ref": f"#/components/responses/{status}"} for status in PROBLEMS},
        }
    failure = {"application/json": {"schema": references[Problem, "serialization"]}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headrace", "version": version("headrace"), "description": ABOUT},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {
                s: {"description": why, "content": failure} for s, why in PROBLEMS.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _replies(operation: Operation[Any, Any]) -> list[type[Reply]]:
    model = operation.event or operation.reply
    return [model] if model not in (None, Download) else []


def _request(operation: Operation[Any, Any], ask: Schema) -> Schema:
    fields, required = dict(ask.get("properties", {})), set(ask.get("required", ()))
    parameters = [_parameter(key, "path", fields.pop(key), True) for key in operation.path_keys]
    content: Schema = {}
    needs_body = bool(required.intersection(fields))
    if key := operation.body_key:
        kinds = ["application/json", "multipart/form-data"]
        if operation.ask.text_body:
            kinds = ["text/plain", "application/x-yaml"]
        schema, needs_body = fields.pop(key), key in required
        content = {kind: {"schema": schema} for kind in kinds}
    elif operation.has_json_body and fields:
        body = {"properties": fields, "required": sorted(required.intersection(fields))}
        content, fields = {"application/json": {"schema": ask | body}}, {}
    parameters += [_parameter(key, "query", each, key in required) for key, each in fields.items()]
    with_body = {"requestBody": {"required": needs_body, "content": content}} if content else {}
    return {"parameters": parameters} | with_body


def _parameter(name: str, place: str, schema: Schema, required: bool) -> Schema:
    """A URL has no null: such a parameter is left out."""
    schema = {key: value for key, value in schema.items() if value is not None}
    options = [each for each in schema.pop("anyOf", []) if each != {"type": "null"}]
    schema |= {"anyOf": options} if len(options) > 1 else next(iter(options), {})
    about = {"description": schema.pop("description")} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, "schema": schema} | about


def _success(operation: Operation[Any, Any], reply: Schema | None) -> Schema:
    if operation.reply is None:
        return {str(operation.status): {"description": "Done."}}
    about, content = "Done.", {"application/json": {"schema": reply}}
    if operation.reply is Download:
        about, content = "A file.", {"*/*": {}}
    elif operation.event:
        about = f"Server-sent events, each a `{operation.event.__name__}`, and last `event: end`."
        content = {"text/event-stream": {}}
    return {"200": {"description": about, "content": content}}
