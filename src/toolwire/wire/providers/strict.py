"""A portable schema in OpenAI's strict mode: all properties required, and null for one that is left out."""

import re

from toolwire.core.values import Json, JsonObject
from toolwire.schema.shape import ALL_TYPES, Graph, Shape, Variant, distinct_types, type_of
from toolwire.schema.structure import walk
from toolwire.wire.providers.portable import any_of
from toolwire.wire.providers.sanitize import note, noted

_MAX_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_CHOICES = 1000

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SUPPORTED = {
    "string": ("pattern", "format"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems"),
}
# Not `time` and `date-time`: there they demand an offset, which the model would have to invent.
_FORMATS = frozenset({"date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_BEYOND_REGULAR = re.compile(r"\(\?(?!:)|\\[1-9bBkpP]")
_LINKS = frozenset(
    {"$ref", "$defs", "allOf", "anyOf", "oneOf", "title", "description", "default", "examples"}
)
_REWRITTEN = (_LINKS - {"default", "examples"}) | {
    *("type", "enum", "const", "properties", "required", "items"),
    *("additionalProperties", "unevaluatedProperties", "unevaluatedItems"),
}
_OPENINGS = ("additionalProperties", "unevaluatedProperties", "patternProperties")


class _Inexpressible(Exception):
    """Strict mode would keep the model from making some valid call."""


def strict_schema(schema: JsonObject) -> JsonObject | None:
    """`None` where strict mode would lose valid calls, or the schema is past its limits."""
    writer = _Writer()
    variant = Variant(Graph(schema), ("",))  # a portable root has no alternatives
    try:
        root = _described(writer.typed(variant, "object", 0), variant, variant.pointers)
    except (_Inexpressible, RecursionError):
        return None
    root |= {"$defs": writer.definitions} if writer.definitions else {}
    nodes = [node for _, node in walk(root)]
    properties, choices = (sum(len(node.get(key, ())) for node in nodes) for key in ("properties", "enum"))
    return root if properties <= _MAX_PROPERTIES and choices <= _MAX_CHOICES else None


class _Writer:
    def __init__(self) -> None:
        self.definitions: JsonObject = {}
        self._names: dict[tuple[str, ...], str] = {}

    def typed(self, variant: Variant, kind: str, depth: int) -> JsonObject:
        node: JsonObject = {"type": kind}
        if variant.choices is not None:
            if kind in ("object", "array"):
                raise _Inexpressible
            kinds = {kind, "integer", "number"} if kind in ("integer", "number") else {kind}
            choices = [choice for choice in variant.choices if type_of(choice) in kinds]
            node |= {} if kind == "null" else {"enum": choices}
        for keyword in _SUPPORTED.get(kind, ()):
            if (value := variant.get(keyword)) is not None and _is_kept(variant, keyword, value):
                node[keyword] = value
        if kind in ("object", "array") and depth >= _MAX_DEPTH:
            raise _Inexpressible
        if kind == "object":
            return node | self._members(variant, depth + 1)
        return node | {"items": self._items(variant, depth + 1)} if kind == "array" else node

    def _members(self, variant: Variant, depth: int) -> JsonObject:
        if _has_unnamed_members(variant, is_root=depth == 1):
            raise _Inexpressible
        properties = {}
        for name, shape in variant.properties.items():
            if variant.forbids(name):
                continue
            is_optional = name not in variant.required
            if is_optional and "null" in shape.types and shape.annotation("default", ...) is not None:
                raise _Inexpressible  # null is a value here, so it cannot also stand for "left out"
            properties[name] = self._shape(shape, depth, or_null=is_optional)
        return {"properties": properties, "required": list(properties), "additionalProperties": False}

    def _items(self, variant: Variant, depth: int) -> JsonObject:
        positions = variant.items[: max(1, int(variant.get("maxItems", len(variant.items))))]
        return any_of(self._shape(shape, depth) for shape in positions)

    def _shape(self, shape: Shape, depth: int, *, or_null: bool = False) -> JsonObject:
        variants = shape.variants
        if not variants:
            raise _Inexpressible
        shared = tuple(at for at in variants[0].pointers if all(at in other.pointers for other in variants))
        choices = [
            _described(
                self._choice(other, kind, depth),
                other,
                tuple(at for at in other.pointers if at not in shared),
            )
            for other in variants
            for kind in _kinds(other)
        ]
        if or_null and "null" not in shape.types:
            choices.append({"type": "null"})
        return _described(any_of(choices), variants[0], shared)

    def _choice(self, variant: Variant, kind: str, depth: int) -> JsonObject:
        """What was referred to stays a reference: it may be recursive, or be used many times."""
        if kind not in ("object", "array") or variant.get("$ref") is None:
            return self.typed(variant, kind, depth)
        pairs = zip(variant.pointers, variant.nodes, strict=True)
        identity = (kind, *(pointer for pointer, node in pairs if node.keys() - _LINKS))
        if identity not in self._names:
            name = f"{variant.get('$ref').rpartition('/')[2]}_{len(self._names) + 1}"
            self._names[identity] = name
            self.definitions[name] = self.typed(variant, kind, depth)
        return {"$ref": f"#/$defs/{self._names[identity]}"}


def _kinds(variant: Variant) -> list[str]:
    if variant.types == ALL_TYPES and variant.choices is None:
        raise _Inexpressible
    return sorted(distinct_types(variant.types), key=lambda kind: (kind == "null", kind))


def _has_unnamed_members(variant: Variant, *, is_root: bool) -> bool:
    """An object that lists properties and says nothing of others is taken to mean just those."""
    openings = [node[keyword] for node in variant.nodes for keyword in _OPENINGS if keyword in node]
    takes_nothing = is_root and variant.get("properties") == {}  # how a tool without parameters is described
    if any(opening is not False for opening in openings) or not (
        variant.properties or openings or takes_nothing
    ):
        return True
    conditional = [
        schema
        for node in variant.nodes
        for schema in (node.get("then"), node.get("else"), *node.get("dependentSchemas", {}).values())
    ]
    parts = [*variant.nodes, *(node for schema in conditional for _, node in walk(schema))]
    named = {
        name for node in parts for keyword in ("properties", "required") for name in node.get(keyword, ())
    }
    return not named <= variant.properties.keys()


def _is_kept(variant: Variant, keyword: str, value: Json) -> bool:
    if value != variant.get(keyword) or not any(
        keyword in _SUPPORTED.get(kind, ()) for kind in variant.types
    ):
        return False
    if keyword == "format":
        return value in _FORMATS
    return keyword != "pattern" or not _BEYOND_REGULAR.search(value)


def _described(node: JsonObject, variant: Variant, pointers: tuple[str, ...]) -> JsonObject:
    """With the descriptions at `pointers`, and the keywords there that strict mode does not take."""
    sources = [variant.graph.at(pointer) for pointer in pointers]
    texts = [source.get("description") for source in (*sources, node)]
    notes = [
        note(keyword, value)
        for source in sources
        for keyword, value in source.items()
        if keyword not in _REWRITTEN and not _is_kept(variant, keyword, value)
    ]
    text = " ".join(dict.fromkeys(filter(None, texts)))
    words = noted({"description": text} if text else {}, notes)
    return ({"anyOf": [node]} if words and "$ref" in node else node) | words  # a reference takes no siblings
