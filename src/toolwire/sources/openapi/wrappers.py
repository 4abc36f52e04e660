"""Noticing that a document wraps its answers in a code and a message."""

from toolwire.core.values import Json, JsonObject, to_text
from toolwire.sources.openapi.schemas import Schemas
from toolwire.sources.plain_failures import CODE_FIELDS, MESSAGE_FIELDS, folded

_DATA_FIELDS = ("data", "result", "payload", "body", "content", "obj")


def envelope_line(schema: Json, schemas: Schemas) -> str | None:
    """The setting that describes the wrapper, if `schema` is one. The operator must confirm its success code."""
    properties: JsonObject = {}
    for part in schemas.parts(schema):
        for branch in [*(part.get("oneOf") or ()), *(part.get("anyOf") or ())]:
            properties = _properties(schemas.parts(branch)) | properties
    properties |= _properties(schemas.parts(schema))
    names = {folded(name): name for name in properties}

    def first(candidates: tuple[str, ...]) -> str | None:
        return next((names[name] for name in candidates if name in names), None)

    data, message = first(_DATA_FIELDS), first(MESSAGE_FIELDS)
    # Records have a `status` or a `code` too, but they have an `id` and hold no `data`.
    code = first((*CODE_FIELDS, "status") if data else CODE_FIELDS)
    if code is None or message is None or (data is None and "id" in names):
        return None
    is_text = any(part.get("type") == "string" for part in schemas.parts(properties[code]))
    settings = {"code": code, "success": ["0" if is_text else 0], "message": message, "data": data}
    pairs = [f"{key} = {to_text(value)}" for key, value in settings.items() if value is not None]
    return f"envelope = {{ {', '.join(pairs)} }}"


def _properties(parts: list[JsonObject]) -> JsonObject:
    return {name: member for part in parts for name, member in (part.get("properties") or {}).items()}
