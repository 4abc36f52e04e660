"""`data` is always an object or an array: how values and their schemas are brought to that form."""

from toolwire.core.values import Json, JsonObject
from toolwire.schema.shape import ALL_TYPES, Graph
from toolwire.schema.structure import embed

_SCALARS = frozenset({"string", "number", "integer", "boolean"})
_NOTHING = {"type": "object", "maxProperties": 0}


def as_data(value: Json) -> Json:
    if isinstance(value, (dict, list)):
        return value
    return {} if value is None else {"result": value}


def unwrap_array(data: Json, schema: JsonObject) -> Json:
    """An array travels as `{"result": [...]}` where a dialect wants an object."""
    is_wrapped = schema.get("type") == "array" and isinstance(data, dict) and data.keys() == {"result"}
    return data["result"] if is_wrapped and isinstance(data["result"], list) else data


def data_schema(schema: JsonObject) -> JsonObject:
    """The schema of `as_data(value)`, for values that fit `schema`."""
    if schema.get("type") in ("object", "array"):
        return schema
    if isinstance(schema.get("type"), str) and schema["type"] in _SCALARS:
        return result_schema(schema, "")
    types = Graph(schema).root.types
    if types == ALL_TYPES:
        return schema
    if types == {"null"}:
        return dict(_NOTHING)
    if types <= _SCALARS:
        return result_schema(schema, "")
    forms = []
    if types & {"object", "array"}:
        forms.append(embed(schema, "/anyOf/0"))
    if types & _SCALARS:
        forms.append(result_schema(schema, f"/anyOf/{len(forms)}"))
    if "null" in types:
        forms.append(_NOTHING)
    return {"anyOf": forms} if len(forms) > 1 else schema


def result_schema(schema: JsonObject, pointer: str) -> JsonObject:
    """The schema of `{"result": value}`, to stand at `pointer`."""
    result = embed(schema, f"{pointer}/properties/result")
    return {"type": "object", "properties": {"result": result}, "required": ["result"]}
