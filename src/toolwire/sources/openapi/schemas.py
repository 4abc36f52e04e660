"""A document's schemas as valid JSON Schemas that stand alone, each with only the definitions that it uses."""

import math
import re
from collections import deque
from functools import lru_cache
from typing import Literal, NamedTuple

from toolwire.core import messages
from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject, digest, to_plain, to_text
from toolwire.schema.date_forms import with_date_forms
from toolwire.schema.date_patterns import pattern_of
from toolwire.schema.formats import examples_of
from toolwire.schema.normalise import TYPE_NAMES, normalise
from toolwire.schema.shape import compile_schema
from toolwire.schema.structure import map_subschemas
from toolwire.sources.openapi.document import Document, Unsupported

_PLAIN_NAME = re.compile(r"/(?:components/schemas|definitions)/([A-Za-z0-9_.-]+)")
_MAX_BYTES, _MAX_DEPTH = 16 << 20, 190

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


class _Piece(NamedTuple):
    """One converted schema, without the definitions that it refers to."""

    schema: Json
    uses: dict[str, str]
    """Their names, by their pointers in the document."""
    size: int


class Schemas:
    """For one direction. A definition is converted once, however many tools use it."""

    def __init__(self, document: Document, direction: Literal["input", "output"]) -> None:
        self._document = document
        self._is_output = direction == "output"
        self._hiding = "writeOnly" if self._is_output else "readOnly"
        self._definitions: dict[str, _Piece] = {}

    def standalone(self, schema: JsonObject, max_size: float = math.inf) -> JsonObject:
        """Past `max_size` subschemas, the farthest definitions admit anything. Raises `Unsupported`."""
        root = self._piece(schema, is_arguments=not self._is_output)
        definitions: JsonObject = {}
        waiting, size = deque(root.uses.items()), root.size
        while waiting:
            pointer, name = waiting.popleft()
            if name in definitions:
                continue
            if size > max_size:
                definitions[name] = {"description": messages.text("source.schema_left_out")}
                continue
            if pointer not in self._definitions:
                self._definitions[pointer] = self._piece(self._document.target(_reference(pointer))[1])
            piece = self._definitions[pointer]
            definitions[name] = piece.schema
            waiting.extend(piece.uses.items())
            size += piece.size
        return {**root.schema, "$defs": definitions} if definitions else dict(root.schema)

    def parts(self, schema: Json) -> list[JsonObject]:
        """The schema objects that all apply: this one, and those that its `$ref` and `allOf` bring in."""
        parts: dict[int, JsonObject] = {}
        waiting = [schema]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in parts:
                parts[id(node)] = node
                if isinstance(node.get("allOf"), list):
                    waiting += reversed(node["allOf"])
                if "$ref" in node:
                    waiting.append(self._document.target(node["$ref"])[1])
        return list(parts.values())

    def hidden(self, schema: JsonObject) -> set[str]:
        """The properties that never travel in this direction."""
        return {
            name
            for part in self.parts(schema)
            if isinstance(part.get("properties"), dict)
            for name, member in part["properties"].items()
            if any(part.get(self._hiding) is True for part in self.parts(member))
        }

    def _piece(self, schema: Json, *, is_arguments: bool = False) -> _Piece:
        """Arguments are chosen already: a path's `id` is one even if it shares a `readOnly` schema."""
        uses: dict[str, str] = {}
        size = 0

        def convert(node: Json, hidden: frozenset[str] = frozenset()) -> Json:
            nonlocal size
            if not isinstance(node, dict):
                return {} if node is None or node == [] else node
            size += 1
            if "properties" in node or "required" in node or "allOf" in node:
                hidden |= self.hidden(node)
            node = _without(_sanitized(node), hidden)
            if self._is_output and "oneOf" in node and "anyOf" not in node:
                node["anyOf"] = node.pop("oneOf")  # a definition that is left out fits every branch
            if "$ref" in node:
                if self._document.is_before_3_1:
                    node.pop("type", None)  # ignored there, and swag writes `object` whatever the target is
                self._document.resolve(node)  # refuses a loop of bare references
                pointer = self._document.target(node["$ref"])[0]
                node["$ref"] = f"#/$defs/{uses.setdefault(pointer, _name(pointer))}"
            branches = node.pop("allOf") if isinstance(node.get("allOf"), list) else None
            node = map_subschemas(node, convert)
            return node | {"allOf": [convert(branch, hidden) for branch in branches]} if branches else node

        converted = map_subschemas(schema, convert) if is_arguments else convert(schema)
        if self._is_output:
            _check(converted, uses)
        elif isinstance(converted, dict):
            converted = with_date_forms(converted, "imported input")
        return _Piece(converted, uses, size)


def examples_in(holder: JsonObject) -> list[Json]:
    """Those of a schema, a parameter or a media type, of which the last two name theirs."""
    named = holder["examples"].values() if isinstance(holder.get("examples"), dict) else ()
    values = [entry["value"] for entry in named if isinstance(entry, dict) and "value" in entry]
    return [*examples_of(holder), *values, *([holder["x-example"]] if "x-example" in holder else [])]


def with_dated_examples(schema: Json, examples: list[Json]) -> Json:
    """An example that stands outside its schema is brought in if it shows how the API writes a date."""
    dated = list(filter(_holds_date, examples))
    return (
        schema | {"examples": dated[:1]}
        if dated and isinstance(schema, dict) and not examples_of(schema)
        else schema
    )


def _holds_date(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_date, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and pattern_of(value) is not None


def _without(node: JsonObject, names: frozenset[str]) -> JsonObject:
    if names and isinstance(node.get("properties"), dict):
        node["properties"] = {
            name: member for name, member in node["properties"].items() if name not in names
        }
    if names and isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if name not in names]
    return node


def _check(schema: Json, uses: dict[str, str]) -> None:
    """Left to the service, a faulty output schema would cost the whole tool."""
    try:
        alone = {"allOf": [schema], "$defs": dict.fromkeys(uses.values(), True)}
        compile_schema(normalise(to_plain(alone, max_bytes=_MAX_BYTES, max_depth=_MAX_DEPTH)))
    except ValueError as error:
        raise Unsupported(str(error)) from None


def _reference(pointer: str) -> str:
    return f"#{pointer.replace('%', '%25')}"


def _name(pointer: str) -> str:
    """One that needs no escaping in a reference."""
    if plain := _PLAIN_NAME.fullmatch(pointer):
        return plain[1]
    return "_".join([*re.findall(r"[A-Za-z0-9]+", pointer.rpartition("/")[2]), digest(pointer)[:8]])


def _sanitized(node: JsonObject) -> JsonObject:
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
        _add_description(kept, messages.text("source.foreign_type", name=kept.pop("type")))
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
        _add_description(kept, messages.text("source.foreign_pattern", pattern=kept.pop("pattern")))
    return kept


def _add_description(node: JsonObject, sentence: str) -> None:
    node["description"] = f"{node.get('description', '')} {sentence}".lstrip()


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
