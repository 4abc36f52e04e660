"""pydantic's JSON Schemas, made to say what a tool really takes and returns."""

import contextlib
import types
import typing
from typing import Annotated, Any

from pydantic.json_schema import GenerateJsonSchema

from toolwire.core.values import Json, JsonObject
from toolwire.schema.date_patterns import date_pattern, pattern_of
from toolwire.service.core_schemas import CoreSchema, from_base64, with_base64

_BASE64 = {"type": "string", "contentEncoding": "base64"}


def note_in(annotation: Any) -> str:
    """The description in `Annotated[int, "In fen"]` or `Doc("In fen")`, also where the type is optional."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        notes = [getattr(extra, "documentation", extra) for extra in arguments[1:]]
        return " ".join(note for note in notes if isinstance(note, str)) or note_in(arguments[0])
    if type(annotation).__name__ == "TypeAliasType" and typing.get_origin(annotation.__value__) is Annotated:
        return note_in(annotation.__value__)
    if origin in (types.UnionType, typing.Union, typing.Required, typing.NotRequired):
        return " ".join(filter(None, map(note_in, arguments)))
    return " ".join(filter(None, map(note_in, arguments))) if origin in (list, set, frozenset) else ""


class SchemaWriter(GenerateJsonSchema):
    """Leaves out titles, which only cost tokens, and closes objects, whose extra keys pydantic would drop."""

    def field_title_should_be_set(self, schema: CoreSchema) -> bool:
        return False

    def model_schema(self, schema: CoreSchema) -> JsonObject:
        return self._record(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: CoreSchema) -> JsonObject:
        return self._record(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: CoreSchema) -> JsonObject:
        return self._record(super().typed_dict_schema(schema), schema)

    def _record(self, written: JsonObject, schema: CoreSchema) -> JsonObject:
        written.pop("title", None)
        if self.mode == "validation" and "properties" in written:
            written.setdefault("additionalProperties", False)
        for key, hint in self._hints_by_key(schema.get("cls")).items():
            if isinstance(member := written.get("properties", {}).get(key), dict) and (note := note_in(hint)):
                member.setdefault("description", note)
        return written

    def _hints_by_key(self, cls: Any) -> dict[str, Any]:
        hints = {}
        with contextlib.suppress(NameError, TypeError):  # pydantic may know names that we do not
            hints = typing.get_type_hints(cls, include_extras=True)
        for name, field in getattr(cls, "__pydantic_fields__", {}).items():
            alias = field.validation_alias if self.mode == "validation" else field.serialization_alias
            hints.pop(name, None)
            hints[alias if isinstance(alias, str) else name] = field.rebuild_annotation()
        return hints

    def ser_schema(self, schema: CoreSchema) -> JsonObject | None:
        """An author's serializer that states no return type may write anything. pydantic assumes the field's type."""
        written = super().ser_schema(schema)
        if written is None and "function" in schema:
            return None if str(getattr(schema["function"], "__module__", "")).startswith("pydantic.") else {}
        return written

    def default_schema(self, schema: CoreSchema) -> JsonObject:
        """A field such as `note: str = None` is written as null while it has its default."""
        written = super().default_schema(schema)
        may_be_null = schema["schema"]["type"] in ("nullable", "none", "any")
        if self.mode == "validation" or schema.get("default", ...) is not None or may_be_null:
            return written
        written.pop("default", None)
        return {"anyOf": [written, {"type": "null"}], "default": None}

    def bytes_schema(self, schema: CoreSchema) -> JsonObject:
        is_ours = self.mode == "serialization" and "ser_json_bytes" not in self._config.config_dict
        return dict(_BASE64) if is_ours else super().bytes_schema(schema)

    def encode_default(self, dft: Any) -> Json:
        return super().encode_default(
            dft if "ser_json_bytes" in self._config.config_dict else with_base64(dft)
        )

    def function_before_schema(self, schema: CoreSchema) -> JsonObject:
        is_base64 = schema["function"]["function"] is from_base64
        return dict(_BASE64) if is_base64 else super().function_before_schema(schema)

    def generate_inner(self, schema: CoreSchema) -> JsonObject:
        """An example would set the form of a date, and pydantic reads only ISO 8601's."""
        written = super().generate_inner(schema)
        if "examples" in written and _is_dated(schema):
            written["examples"] = _in_iso(written["examples"])
        return written


def _is_dated(schema: CoreSchema) -> bool:
    inner = schema.get("schema") or schema.get("items_schema")
    return schema["type"] in ("date", "time", "datetime") or (isinstance(inner, dict) and _is_dated(inner))


def _in_iso(example: Json) -> Json:
    if isinstance(example, list):
        return list(map(_in_iso, example))
    pattern = date_pattern(pattern_of(example) or "") if isinstance(example, str) else None
    return pattern.read(example) if pattern else example
