"""Swagger 2's parameters and responses, restated as OpenAPI 3 has them."""

from toolwire.core.values import Json, JsonObject
from toolwire.sources.openapi.media import FORM, JSON, MULTIPART, essence

_NOT_SCHEMA = frozenset({"name", "in", "required", "description", "collectionFormat", "allowEmptyValue"})
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def restate_parameter(parameter: JsonObject) -> JsonObject:
    schema = parameter.get("schema") or {key: one for key, one in parameter.items() if key not in _NOT_SCHEMA}
    collection = parameter.get("collectionFormat", "csv")
    explode = collection == "multi" or parameter.get("type") == "object"
    return parameter | {"schema": schema, "style": _STYLES.get(collection), "explode": explode}


def media_types(declared: Json) -> list[str]:
    """From `consumes` or `produces`."""
    return [declared] if isinstance(declared, str) else declared or []


def request_body(parameters: list[JsonObject], consumes: Json) -> JsonObject:
    """From restated parameters. Empty if none of them is in the body."""
    accepted = media_types(consumes)
    fields = {one["name"]: one for one in parameters if one["in"] == "formData"}
    bodies = [one for one in parameters if one["in"] == "body"]
    if len(bodies) == 1 and not fields:
        return bodies[0] | {"content": {name: {"schema": bodies[0]["schema"]} for name in accepted or [JSON]}}
    # Several bodies are against the rules, but annotations write them so to mean the fields of one.
    media_type = FORM if fields else JSON
    if fields and {FORM, MULTIPART}.intersection(map(essence, accepted)) == {MULTIPART}:
        media_type = MULTIPART
    fields |= {one["name"]: one for one in bodies}
    required = [name for name, one in fields.items() if one.get("required") is True]
    properties = {
        name: {"description": one.get("description")} | one["schema"] for name, one in fields.items()
    }
    media = {"schema": {"type": "object", "properties": properties, "required": required}, "encoding": fields}
    return {"required": bool(required), "content": {media_type: media}} if fields else {}


def restate_response(response: JsonObject, produces: Json) -> JsonObject:
    if "schema" not in response:
        return response
    return {"content": {name: {"schema": response["schema"]} for name in media_types(produces) or [JSON]}}
