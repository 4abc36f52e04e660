"""A parameter summary (`params_schema`, `toolInputParam`) as people write it, read into a JSON Schema."""

import difflib
import re
import unicodedata
from collections.abc import Collection
from typing import Literal

from toolwire.core import messages
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.values import Json, JsonObject, to_text
from toolwire.schema.formats import is_asserted, with_usual_format
from toolwire.schema.normalise import TYPE_NAMES, normalise
from toolwire.schema.ranges import read_number, read_range
from toolwire.schema.summary import SUMMARY_TYPES

Owner = Literal["input", "output"] | None

_SCHEMA_WORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "description", "title", "items", "$schema"}
    | {"$defs", "definitions", "$ref", "$id", "anyOf", "oneOf", "allOf"}
)
_COMPOSING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_ENTRY_WORDS = ("description", "required", "enum", "default", "format", "range", "properties", "items")
_RULE_WORDS = _COMPOSING | {*_ENTRY_WORDS, "const", "pattern", "minimum", "maximum", "minLength", "maxLength"}
_KEYS = {word: word for word in (*_ENTRY_WORDS, "name", "type")}
_KEYS |= {"desc": "description", "min": "minimum", "max": "maximum"}
_KEYS |= {"名称": "name", "类型": "type", "必填": "required", "描述": "description", "说明": "description"}
_KEYS |= {"枚举": "enum", "范围": "range", "格式": "format", "默认值": "default"}
_FLAGS = dict.fromkeys(("true", "yes", "y", "1", "是", "必填"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "0", "否", "选填", "可选", "非必填"), False)
_TYPES: dict[str, JsonObject] = {spelling: {"type": name} for spelling, name in TYPE_NAMES.items()} | {
    spelling: schema
    for spellings, schema in (
        ("字符串 文本", {"type": "string"}),
        ("整数 整型 int32 int64 short", {"type": "integer"}),
        ("数字 数值 浮点数 小数 decimal bigdecimal", {"type": "number"}),
        ("布尔 布尔值 布尔型", {"type": "boolean"}),
        ("数组 列表", {"type": "array"}),
        ("对象 字典", {"type": "object"}),
    )
    for spelling in spellings.split()
}
_LIST_OF = re.compile(r"(?:array|list)[<\[(](.{1,60})[>\])]|(.{1,60})\[\]")


def read_parameters(description: Json, *, own: Owner = None) -> JsonObject:
    """A normalised schema from a summary, a JSON Schema, bare type names or Annex A's prose.

    Prose is passed on and never enforced, and another service's summary may be partial. A tool's `own` summary
    is whole: undeclared arguments are refused, an output field given by a bare type name is required, and a rule
    that cannot be read raises `ConfigError`.
    """
    if own == "output" and isinstance(description, list) and len(description) == 1:
        return {"type": "array", "items": read_parameters(description[0], own=own)}
    if isinstance(description, str) and (named := _named_type(description)) is not None:
        schema = named
    elif isinstance(description, dict) and _is_schema(description):
        schema = description
    else:
        schema = _Reader(own).object(description if isinstance(description, dict | list) else {}, "")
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


def _named_type(name: str) -> JsonObject | None:
    """Also for `List<String>` and `string[]`."""
    name = unicodedata.normalize("NFKC", name).strip().lower()
    if listed := _LIST_OF.fullmatch(name):
        return {"type": "array", "items": _named_type(listed[1] or listed[2]) or {}}
    return _TYPES.get(name)


def _is_typed(entry: Json) -> bool:
    """Whether it names types, where prose or an example would show values."""
    if isinstance(entry, list):
        return len(entry) == 1 and _is_typed(entry[0])
    if isinstance(entry, dict):
        return _is_typed(entry.get("type")) or (bool(entry) and all(map(_is_typed, entry.values())))
    return isinstance(entry, str) and _named_type(entry) is not None


class _Reader:
    """`path` is where an entry stands, as in `order.lines[].sku`."""

    def __init__(self, own: Owner) -> None:
        self._own = own

    def object(self, fields: JsonObject | list[Json], path: str) -> JsonObject:
        if isinstance(fields, list):
            fields = self._by_name(fields, path)
        members = {name: self._field(entry, f"{path}.{name}") for name, entry in fields.items()}
        closed = {"additionalProperties": False} if self._own == "input" and (members or not path) else {}
        return {"type": "object", "properties": members} | closed

    def _by_name(self, entries: list[Json], path: str) -> JsonObject:
        fields = {}
        for index, entry in enumerate(entries):
            name = _respelled(entry).get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str) or name in fields:
                self._refuse(f"{path}[{index}]", "it needs a name of its own.")
            else:
                fields[name] = entry
        return fields

    def _field(self, entry: Json, path: str) -> JsonObject:
        if isinstance(entry, str):
            named = _named_type(entry)
            return named | {"required": self._own == "output"} if named else {"description": entry}
        if isinstance(entry, list) and _is_typed(entry):
            return {"type": "array", "items": self._field(entry[0], f"{path}[]")}
        if not isinstance(entry, dict):
            return {"description": messages.text("schema.for_example", example=to_text(entry))}
        if _names_fields(entry):
            return self.object(entry, path)
        keys = _respelled(entry)
        declared = keys.get("type")
        has_type = any(map(_is_typed, declared if isinstance(declared, list) else [declared]))
        if has_type or keys.keys() & _RULE_WORDS or (self._own and declared):
            return self._entry(keys, path)
        return {"description": messages.text("schema.object_like", example=to_text(entry))} if entry else {}

    def _entry(self, entry: JsonObject, path: str) -> JsonObject:
        schema = {key: value for key, value in entry.items() if _says_something(key, value)}
        if isinstance(schema.get("type"), str):
            schema = self._type(schema.pop("type"), path) | schema
        if isinstance(flag := schema.get("required"), str | int):
            if (word := str(flag).strip().lower()) not in _FLAGS:
                self._refuse(path, f"its required is {to_text(flag)}. Write true or false.")
            schema["required"] = _FLAGS.get(word, False)
        if misspelt := find_misspelling(entry, _ENTRY_WORDS):
            self._refuse(path, misspelt)
        if "default" in schema:
            schema["default"] = _as_declared(schema["default"], schema.get("type"))
        if isinstance(schema.get("enum"), list):
            schema["enum"] = [_as_declared(choice, schema.get("type")) for choice in schema["enum"]]
        span, is_number = schema.get("range"), schema.get("type") in ("integer", "number")
        if is_number and re.search(r"\d", str(span)) and read_range(span) is None:
            self._refuse(path, f'its range, {to_text(span)}, cannot be read. Write it as "1-10" or "[0, 1)".')
        return _with_choices_on_items(self._with_nested(schema, path))

    def _with_nested(self, schema: JsonObject, path: str) -> JsonObject:
        if isinstance(members := schema.get("properties"), dict | list):
            described = self.object(members, path)
            if schema.keys() & _COMPOSING:  # these may bring more members
                described.pop("additionalProperties", None)
            return described | schema | {"properties": described["properties"]}
        if isinstance(schema.get("items"), dict | str):
            return {"type": "array"} | schema | {"items": self._field(schema["items"], f"{path}[]")}
        return schema

    def _type(self, declared: str, path: str) -> JsonObject:
        if named := _named_type(declared):
            return named
        usual = with_usual_format({"format": declared})["format"]
        if self._own and is_asserted(usual):  # as in "type": "date"
            return {"type": "string", "format": usual}
        advice = suggest(declared, SUMMARY_TYPES) or f" The types are: {', '.join(SUMMARY_TYPES)}."
        self._refuse(path, f"its type, {declared!r}, is unknown.{advice}")
        return {}

    def _refuse(self, path: str, fault: str) -> None:
        """Another service enforces its own rules, so what we cannot read of them is only left unchecked."""
        if self._own:
            where = "params_schema" if self._own == "input" else "result_schema"
            raise ConfigError(f"{where}{path}: {fault}")


def find_misspelling(document: JsonObject, known: Collection[str]) -> str | None:
    """A sentence on a key that is nearly one of those that `document` lacks. Other unknown keys are its author's."""
    absent = {name.replace("_", ""): name for name in known if name not in document}
    for key in document.keys() - known:
        if nearest := difflib.get_close_matches(re.sub(r"[\s_-]", "", key[:50]).lower(), absent, 1, 0.85):
            return f"the key {key!r} would be ignored. Did you mean {absent[nearest[0]]!r}?"
    return None


def _as_declared(value: Json, declared: Json) -> Json:
    """With spare or missing quotes, a default would never be filled in, and a choice could never be sent."""
    if declared == "string" and type(value) is int:
        return to_text(value)
    if declared in ("integer", "number") and (number := read_number(value)) is not None:
        return number
    if declared == "boolean" and isinstance(value, str):
        return _FLAGS.get(value.strip().lower(), value)
    return value


def _names_fields(entry: JsonObject) -> bool:
    """In `{"id": "integer", "description": "string"}` the description is a field, and not a field's description."""
    is_entry = "type" in entry and entry.keys() <= {*_KEYS, "title"}
    is_nesting = _respelled(entry).keys() <= {"type", "items", "properties"}
    return bool(entry) and not is_entry and not is_nesting and all(map(_is_typed, entry.values()))


def _with_choices_on_items(schema: JsonObject) -> JsonObject:
    """No array is one of `["a", "b"]`, so such an `enum` is meant for its items."""
    choices, items = schema.get("enum"), schema.get("items", {})
    if schema.get("type") != "array" or not isinstance(choices, list) or not isinstance(items, dict):
        return schema
    if any(isinstance(choice, list) for choice in choices):
        return schema
    return {key: value for key, value in schema.items() if key != "enum"} | {
        "items": {"enum": choices} | items
    }


def _respelled(entry: JsonObject) -> JsonObject:
    return {_KEYS.get(key.strip().lower(), key): value for key, value in entry.items()}


def _says_something(key: str, value: Json) -> bool:
    """The contract asks for every key of an entry, so authors leave blank those that do not apply."""
    return key != "name" and (key in ("default", "const") or value not in (None, "", []))
