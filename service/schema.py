"""The JSON Schema of a flow, made from the plugin models."""

from typing import Any, get_args

import orjson
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from ..config import kestra, plugins
from ..config.flow import Flow
from ..config.model import Model
from ..config.plugins import TWINS, Plugin, Role, load_plugin, plugin_paths
from ..engine.contracts import Condition, Sink, Source, Trigger
from ..engine.runs.contracts import Task

ANY_PLUGIN: dict[Role, Any] = {
    "trigger": plugins.AnyTrigger,
    "stage": plugins.AnyStage,
    "task": plugins.AnyTask,
    "condition": plugins.AnyCondition,
}
PLUGIN_VALIDATORS = {get_args(each)[1].func: role for role, each in ANY_PLUGIN.items()}
EXPRESSION = {"type": "string", "pattern": r"\{[{%]"}
ROLES = {Trigger: "trigger", Condition: "condition", Task: "task", Source: "source", Sink: "sink"}


def title_of(kind: str, model: type[Plugin]) -> str:
    return f"{kind} {next((ROLES[r] for r in ROLES if issubclass(model, r)), 'transform')}"


def plugin_models(role: Role) -> list[tuple[str, type[Plugin]]]:
    twins = [(name, path) for name, (_, path) in TWINS.items() if role == "stage"]
    paths = [*plugin_paths(role).items(), *twins]
    return [(name, load_plugin(name, path)) for name, path in paths]


class _Generator(GenerateJsonSchema):
    """Adds what the models take beyond their fields' types."""

    def function_plain_schema(
        self, schema: core_schema.PlainValidatorFunctionSchema
    ) -> JsonSchemaValue:
        role = PLUGIN_VALIDATORS.get(schema["function"]["function"])
        return {"$role": role} if role else super().function_plain_schema(schema)

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        text = super().str_schema(schema)
        return text | {"type": ["string", "number"]} if text == {"type": "string"} else text

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        """`typing` caches equal literals, so their order depends on what was imported first."""
        result = super().literal_schema(schema)
        return result | {"enum": sorted(result["enum"], key=str)} if "enum" in result else result

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result, model = super().model_schema(schema), schema["cls"]
        properties = result["properties"]
        for name, field in model.model_fields.items():
            if name not in model.fixed | model.nested:
                properties[field.alias or name] = _or_expression(properties[field.alias or name])
        for old, new in model.older_keys.items():
            properties[old] = {"description": f"Kestra's name for `{new}`."}
            if new in result.get("required", ()):
                result["required"].remove(new)
                either = {"if": {"not": {"required": [old]}}, "then": {"required": [new]}}
                result.setdefault("allOf", []).append(either)
        return result


def _or_expression(schema: JsonSchemaValue) -> JsonSchemaValue:
    notes = {key: schema[key] for key in ("title", "description", "default") if key in schema}
    rules = {key: value for key, value in schema.items() if key not in notes}
    if rules in ({}, {"type": ["string", "number"]}):
        return schema
    return notes | {"if": EXPRESSION, "else": rules}


def _spellings(role: Role, name: str) -> list[str]:
    current = [each for each, ours in kestra.NAMES[role].items() if ours == name]
    older = [
        old + each.removeprefix(kestra.PLUGIN + new)
        for old, new in kestra.OLD_PACKAGES.items()
        for each in current
        if each.startswith(kestra.PLUGIN + new)
    ]
    return [name, *current, *older]


def _choice(role: Role, references: dict[type[Model], Any]) -> dict[str, Any]:
    """By `if` and not `oneOf`, so that an editor's errors are about the plugin that is meant."""
    rules, types = [], set()
    for name, model in plugin_models(role):
        types.update(names := _spellings(role, name))
        condition: dict[str, Any] = {"properties": {"type": {"enum": names}}, "required": ["type"]}
        if role == "stage" and name in TWINS:
            if (key := TWINS[name][0]) in model.model_fields:
                condition["required"].append(key)
            else:
                condition["not"] = {"required": [key]}
        rules.append({"if": condition, "then": references[model]})
    properties = {"type": {"enum": sorted(types)}}
    return {"type": "object", "required": ["type"], "properties": properties, "allOf": rules}


def _linked(schema: Any) -> Any:
    """pydantic refuses a reference to what it has not defined itself, so these come last."""
    if isinstance(schema, list):
        return [*map(_linked, schema)]
    if not isinstance(schema, dict):
        return schema
    linked = {key: _linked(value) for key, value in schema.items() if key != "$role"}
    return (
        linked | {"$ref": f"#/$defs/Any{schema['$role'].title()}"} if "$role" in schema else linked
    )


def flow_schema() -> dict[str, Any]:
    named = [(role, name, model) for role in ANY_PLUGIN for name, model in plugin_models(role)]
    models: list[type[Model]] = [Flow, *(model for _, _, model in named)]
    found, schema = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_Generator
    )
    references = {model: found[model, "validation"] for model in models}
    definitions = _linked(schema["$defs"])

    def definition(model: type[Model]) -> Any:
        return definitions[references[model]["$ref"].rpartition("/")[2]]

    for role, name, model in named:
        definition(model)["title"] = title_of(name, model)
        if role == "task" or (role == "trigger" and name in kestra.NAMES[role].values()):
            # Any other key may come from pluginDefaults.
            definition(model)["required"] = ["id", "type"] if role == "task" else ["type"]
            definition(model).pop("allOf", None)
    definitions |= {f"Any{role.title()}": _choice(role, references) for role in ANY_PLUGIN}
    flow = definition(Flow)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **flow,
        "$defs": {name: each for name, each in definitions.items() if each is not flow},
    }


def schema_text() -> str:
    return orjson.dumps(flow_schema(), option=orjson.OPT_INDENT_2).decode() + "\n"
