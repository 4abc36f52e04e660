"""One schema object of a real document, brought to keywords that a validator accepts."""

import math
import re
from functools import lru_cache

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject, to_text
from toolwire.schema.normalise import TYPE_NAMES, normalise
from toolwire.schema.shape import compile_schema

# Nothing refers to the first group once references are gathered; the second says nothing about a JSON value.
_DROPPED = frozenset(
    {"$id", "id", "$schema", "$anchor", "$defs", "definitions"} | {"xml", "externalDocs", "discriminator"}
)
_KEPT_EXTENSIONS = frozenset({"x-nullable", "x-from-context"})
_ANNOTATIONS = {"title": str, "description": str, "format": str, "examples": list, "deprecated": bool}
_BOUNDS = frozenset(
    {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"}
    | {"minProperties", "maxProperties"}
)
_FLAGS = frozenset(
    {"uniqueItems", "nullable", "readOnly", "writeOnly", "exclusiveMinimum", "exclusiveMaximum"}
)
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")


def tidy(node: JsonObject) -> JsonObject:
    """A copy. Subschemas are left as they are."""
    kept = {keyword: value for keyword, value in node.items() if _says_something(keyword, value)}
    if "example" in kept:
        kept.setdefault("examples", [kept.pop("example")])
    if "discriminator" in node and "oneOf" in kept and "anyOf" not in kept:
        kept["anyOf"] = kept.pop("oneOf")  # the tag tells the branches apart, so their schemas may overlap
    if "type" in kept and isinstance(kept["type"], list):
        kept["type"] = [name or "null" for name in kept["type"]]
    if isinstance(kept.get("type"), str) and kept["type"].lower() not in TYPE_NAMES:
        # A class of the API's own language, or Springfox's `ref`: only the API knows what it takes.
        kept["description"] = f"{kept.get('description', '')} Of the type {kept.pop('type')}.".lstrip()
    if kept.get("type") == "array" and _are_scalars(kept.get("enum")):
        choices, items = kept.pop("enum"), kept.get("items") or {}  # Springfox means the items' choices
        kept["items"] = {"enum": choices} | items if isinstance(items, dict) else items
    if isinstance(kept.get("required"), list):
        kept["required"] = list(dict.fromkeys(map(str, kept["required"])))
    if isinstance(kept.get("enum"), list):
        kept["enum"] = [_as_declared(choice, kept.get("type")) for choice in kept["enum"]]
    for bound in _BOUNDS.intersection(kept):
        kept[bound] = _as_declared(kept[bound], "number")
    for flag in _FLAGS.intersection(kept):
        kept[flag] = _as_declared(kept[flag], "boolean")
    if "pattern" in kept and not _compiles(str(kept["pattern"])):
        # Another language's dialect: the model may read it, and the API enforces it.
        kept["description"] = f"{kept.get('description', '')} Must match {kept.pop('pattern')}".lstrip()
    return kept


def _says_something(keyword: str, value: Json) -> bool:
    if keyword in _DROPPED or (keyword.startswith("x-") and keyword not in _KEPT_EXTENSIONS):
        return False
    if value is None:
        return keyword in ("default", "const")
    if value == [] or value == "":
        return keyword not in ("enum", "allOf", "anyOf", "oneOf", "type", "properties")
    if isinstance(value, float) and not math.isfinite(value):
        return False
    return isinstance(value, _ANNOTATIONS.get(keyword, object))


def _as_declared(value: Json, declared: Json) -> Json:
    """Quotes that are missing or spare would leave `type: string, enum: [1]` with no valid value."""
    if declared == "string" and isinstance(value, int | float):
        return to_text(value)
    if declared in ("integer", "number") and isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    if declared == "boolean" and value in ("true", "false"):
        return value == "true"
    return value


def _are_scalars(choices: Json) -> bool:
    return isinstance(choices, list) and not any(isinstance(choice, list) for choice in choices)


@lru_cache(maxsize=1024)
def _compiles(pattern: str) -> bool:
    try:
        compile_schema(normalise({"pattern": pattern}))
    except ConfigError:
        return False
    return True
