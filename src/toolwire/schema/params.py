"""Parameter summaries (`params_schema`, `toolInputParam`): written from a JSON Schema, and read into one."""

import functools
from typing import Literal

from toolwire.core import messages
from toolwire.core.values import Json, JsonObject, decode, encode, to_text
from toolwire.schema.normalise import TYPE_NAMES, normalise
from toolwire.schema.shape import ABSENT, Graph, Shape, Variant

_SUMMARY_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_SCHEMA_WORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "description", "title", "items", "$schema"}
    | {"$defs", "definitions", "$ref", "$id", "anyOf", "oneOf", "allOf"}
)
_PLAIN_OBJECT = frozenset({"type", "properties", "required", "additionalProperties", "description", "title"})


def summarise_parameters(schema: JsonObject | None) -> JsonObject:
    """Each top-level field with its type and constraints. Output that is an array is the field `result`."""
    if schema is None:
        return {}
    if schema.get("type") == "object" and schema.keys() <= _PLAIN_OBJECT and b'"$' not in encode(schema):
        required = schema.get("required", ())
        return {
            name: _lone_entry(parameter, name in required)
            for name, parameter in schema.get("properties", {}).items()
        }
    root = Graph(schema).root
    objects = [variant for variant in root.variants if "object" in variant.types]
    if not objects:
        return {"result": _entry(root, required=True)}
    summary: JsonObject = {}
    for variant in objects:
        for name, shape in variant.properties.items():
            if name not in summary:
                summary[name] = _entry(shape, required=all(name in other.required for other in objects))
    return summary


def _lone_entry(schema: Json, required: bool) -> JsonObject:
    """For a field that refers to no other. Most differ from one seen before only in their descriptions."""
    own = (
        {"description": schema["description"]} if isinstance(schema, dict) and "description" in schema else {}
    )
    rest = schema | {"description": ""} if own else schema
    return _remembered_entry(encode(rest), required) | own


@functools.lru_cache(maxsize=1024)
def _remembered_entry(schema: bytes, required: bool) -> JsonObject:
    return _entry(Graph(decode(schema)).root, required=required)


def _entry(shape: Shape, *, required: bool) -> JsonObject:
    variants = [variant for variant in shape.variants if variant.types != {"null"}]
    types = variants[0].types if variants else frozenset()
    entry: JsonObject = {
        "type": next((name for name in _SUMMARY_TYPES if name in types), "string"),
        "required": required,
        "description": shape.annotation("description", ""),
    }
    if variants and all(variant.choices is not None for variant in variants):
        entry["enum"] = [
            choice for variant in variants for choice in variant.choices or () if choice is not None
        ]
    if len(variants) == 1:
        if span := _range(variants[0]):
            entry["range"] = span
        if format_name := variants[0].get("format"):
            entry["format"] = format_name
    if (default := shape.annotation("default", ABSENT)) is not ABSENT:
        entry["default"] = default
    return entry


def _range(variant: Variant) -> JsonObject:
    """Inclusive ends. An exclusive end of a real number has none, and shows as the end itself."""
    span: JsonObject = {}
    for end, keyword, inwards in (("min", "Minimum", 1), ("max", "Maximum", -1)):
        if (bound := variant.get(keyword.lower())) is not None:
            span[end] = bound
        elif (bound := variant.get(f"exclusive{keyword}")) is not None:
            span[end] = bound + inwards if "number" not in variant.types and bound % 1 == 0 else bound
    return span


def read_parameters(description: Json, *, own: Literal["input", "output"] | None = None) -> JsonObject:
    """A normalised schema from a summary, a JSON Schema, bare type names or Annex A's prose.

    Prose is passed on and never enforced, and another service's summary may be partial. A tool's `own` summary
    is whole: undeclared arguments are refused, and an output field given by a bare type name is required.
    """
    if isinstance(description, list):
        if own == "output" and len(description) == 1:
            return {"type": "array", "items": read_parameters(description[0], own=own)}
        description = {
            parameter["name"]: parameter
            for parameter in description
            if isinstance(parameter, dict) and "name" in parameter
        }
    if isinstance(description, str) and description.strip().lower() in TYPE_NAMES:
        schema: JsonObject = {"type": description.strip()}
    elif isinstance(description, dict) and _is_schema(description):
        schema = description
    else:
        schema = _object(description if isinstance(description, dict) else {}, own == "output")
        schema |= {"additionalProperties": False} if own == "input" else {}
    normalised: JsonObject = normalise(schema)
    return normalised


def _is_schema(description: JsonObject) -> bool:
    """Tells a JSON Schema from a summary whose parameters happen to be named `type` or `properties`."""
    if any(key.startswith("$") and key in _SCHEMA_WORDS for key in description):
        return True
    properties = description.get("properties")
    has_properties = isinstance(properties, dict) and not isinstance(properties.get("type"), str)
    named = TYPE_NAMES.get(str(description.get("type")).lower())
    if named == "object" and has_properties:
        return True
    if not description.keys() <= _SCHEMA_WORDS | {"minItems", "maxItems"}:
        return False
    unions = any(isinstance(description.get(keyword), list) for keyword in ("anyOf", "oneOf", "allOf"))
    return named in ("object", "array") or unions or (has_properties and "type" not in description)


def _object(fields: JsonObject, output: bool) -> JsonObject:
    return {"type": "object", "properties": {name: _field(entry, output) for name, entry in fields.items()}}


def _field(entry: Json, output: bool) -> JsonObject:
    if isinstance(entry, str):
        if entry.strip().lower() in TYPE_NAMES:
            return {"type": entry.strip(), "required": output}
        return {"description": entry}
    if not isinstance(entry, dict):
        return {"description": messages.text("schema.for_example", example=to_text(entry))}
    declared = entry.get("type")
    names = declared if isinstance(declared, list) else [declared]
    if all(str(name).lower() in TYPE_NAMES for name in names) and declared is not None:
        return entry
    if entry.keys() & {"description", "required", "enum", "anyOf", "oneOf", "default", "format", "range"}:
        return {keyword: value for keyword, value in entry.items() if keyword != "type"}
    return {"description": messages.text("schema.object_like", example=to_text(entry))} if entry else {}
