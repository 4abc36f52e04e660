"""A document's schemas as JSON Schemas that stand alone, each with only the definitions it uses."""

import math
import re
from collections import deque
from typing import Literal, NamedTuple

from toolwire.core.values import Json, JsonObject, digest, to_plain
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import compile_schema
from toolwire.schema.structure import map_subschemas
from toolwire.sources.openapi.document import Document, Unsupported
from toolwire.sources.openapi.keywords import tidy

_PLAIN_NAME = re.compile(r"/(?:components/schemas|definitions)/([A-Za-z0-9_.-]+)")
_LEFT_OUT = {"description": "Not described here, because the whole schema is too large."}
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
                definitions[name] = _LEFT_OUT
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
            if any(one.get(self._hiding) is True for one in self.parts(member))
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
            node = _without(tidy(node), hidden)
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
            return node | {"allOf": [convert(one, hidden) for one in branches]} if branches else node

        converted = map_subschemas(schema, convert) if is_arguments else convert(schema)
        if self._is_output:
            _check(converted, uses)
        return _Piece(converted, uses, size)


def _without(node: JsonObject, names: frozenset[str]) -> JsonObject:
    if names and isinstance(node.get("properties"), dict):
        node["properties"] = {name: one for name, one in node["properties"].items() if name not in names}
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
