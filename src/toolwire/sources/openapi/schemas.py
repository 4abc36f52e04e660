"""A document's schemas as valid JSON Schemas that stand alone, each with only the definitions that it uses."""

import logging
import math
import re
from collections import deque
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote

from toolwire.core import messages
from toolwire.core.values import Json, JsonObject, digest, to_plain
from toolwire.schema.date_forms import with_date_forms
from toolwire.schema.date_patterns import pattern_of
from toolwire.schema.formats import examples_of
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import compile_schema
from toolwire.schema.structure import map_subschemas
from toolwire.sources.openapi.document import Dangling, Document, Unsupported, is_set
from toolwire.sources.openapi.generators import add_description, as_meant, as_named

logger = logging.getLogger("toolwire")

_PLAIN_NAME = re.compile(r"/(?:components/schemas|definitions)/([A-Za-z0-9_.-]+)")
MAX_SUBSCHEMAS = {"input": 500_000, "output": 300_000}
"""Of all tools together. Each tool has a copy of its definitions, and a subschema takes about 1.5 kB of memory."""
_MAX_BYTES, _MAX_DEPTH = 16 << 20, 190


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
        self._undefined: set[str] = set()
        self._max_total, self._total = MAX_SUBSCHEMAS[direction], 0

    def standalone(self, schema: JsonObject, max_size: float = math.inf) -> JsonObject:
        """Past `max_size` subschemas, the farthest definitions admit anything. Raises `Unsupported`."""
        if self._total > self._max_total:
            raise Unsupported(
                f"the operations before it have used up the limit of {self._max_total} subschemas. Split the document"
            )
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
                target = self._document.target(_reference(pointer))[1]
                self._definitions[pointer] = self._piece(as_named(name, target))
            piece = self._definitions[pointer]
            definitions[name] = piece.schema
            waiting.extend(piece.uses.items())
            size += piece.size
        self._total += size
        return {**root.schema, "$defs": definitions} if definitions else dict(root.schema)

    def parts(self, schema: Json) -> list[JsonObject]:
        """The schema objects that all apply: this one, and those that its `$ref` and `allOf` bring in."""
        parts: dict[int, JsonObject] = {}
        waiting = [schema]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in parts:
                parts[id(node)] = part = self._document.without_ignored(node)
                if isinstance(part.get("allOf"), list):
                    waiting += reversed(part["allOf"])
                if "$ref" in part and not self.is_undefined(part):
                    waiting.append(self._document.target(part["$ref"])[1])
        return list(parts.values())

    def is_undefined(self, schema: JsonObject) -> bool:
        """Whether it refers to a definition that the document lacks."""
        try:
            if "$ref" in schema:
                self._document.target(schema["$ref"])
        except Dangling:
            return True
        return False

    def hidden(self, schema: JsonObject) -> set[str]:
        """The properties that never travel in this direction."""
        return {
            name
            for part in self.parts(schema)
            if isinstance(part.get("properties"), dict)
            for name, member in part["properties"].items()
            if any(is_set(part.get(self._hiding)) for part in self.parts(member))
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
            node = self._document.without_ignored(node)
            if "properties" in node or "required" in node or "allOf" in node:
                hidden |= self.hidden(node)
            node = _without(as_meant(node, object_means_any=self._document.says_object_for_any), hidden)
            if self._is_output and "oneOf" in node and "anyOf" not in node:
                node["anyOf"] = node.pop("oneOf")  # a definition that is left out fits every branch
            if self.is_undefined(node):
                self._leave_to_api(node)
            if "$ref" in node:
                with suppress(Dangling):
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

    def _leave_to_api(self, node: JsonObject) -> None:
        """Generators refer to classes that they never define, such as `List`. Only the API knows what those take."""
        name = unquote(node.pop("$ref")).rpartition("/")[2]
        add_description(node, messages.text("source.foreign_type", name=name))
        if name not in self._undefined and not self._is_output:
            logger.warning(
                "An OpenAPI document does not define %r, so arguments of that type go unchecked.", name
            )
        self._undefined.add(name)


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
