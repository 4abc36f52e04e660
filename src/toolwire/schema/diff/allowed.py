"""What one schema allows, in forms that can be compared: types, choices, tags, bounds and steps."""

import math
from fractions import Fraction
from typing import NamedTuple

from toolwire.core.values import Json, JsonObject, canonical, follow_pointer, shorten, to_text
from toolwire.schema.shape import ABSENT, ALL_TYPES, Graph, Shape, Variant, distinct_types
from toolwire.schema.structure import map_subschemas, walk

COUNTED = {"string": "Length", "array": "Items", "object": "Properties"}
_WITHOUT_EFFECT = frozenset({"$ref", "$defs", "definitions", "$comment", "title", "description", "examples"})


def show_value(value: Json) -> str:
    return "none" if value is ABSENT else shorten(to_text(value), 60)


def allows(schema: Shape | Variant, kind: str) -> bool:
    return ("integer" if kind == "number" else kind) in schema.types


def is_false(shape: Shape) -> bool:
    return any(follow_pointer(shape.graph.schema, pointer) is False for pointer in shape.pointers)


def type_names(shape: Shape) -> str:
    return "any" if shape.types == ALL_TYPES else " or ".join(sorted(distinct_types(shape.types)))


def field_names(variant: Variant) -> list[str]:
    return [name for name in (*variant.properties, *variant.required) if not variant.forbids(name)]


def finite(variant: Variant) -> list[Json]:
    """The values of a variant that lists them."""
    return [choice for choice in variant.choices or () if variant.accepts(choice)]


def refused_choices(shape: Shape, other: Shape) -> str:
    listed = [choice for variant in shape.variants for choice in finite(variant)]
    if any("boolean" in variant.types and variant.choices is None for variant in shape.variants):
        listed += [True, False] if "boolean" in other.types else []
    return shorten(
        ", ".join(dict.fromkeys(show_value(value) for value in listed if not other.accepts(value))), 300
    )


def _tag_values(variant: Variant) -> dict[str, list[Json]]:
    """The fields that list their values, by which the objects of a union are told apart."""
    return {
        name: [choice for member in shape.variants for choice in member.choices or ()]
        for name, shape in variant.properties.items()
        if shape.variants and all(member.choices is not None for member in shape.variants)
    }


def tagged_apart(old: Variant, new: Variant) -> bool:
    was, now = _tag_values(old), _tag_values(new)
    return any(not any(value in now[name] for value in was[name]) for name in was.keys() & now.keys())


def tags(variant: Variant) -> str:
    return ", ".join(
        f"{name}={'|'.join(map(show_value, values))}" for name, values in _tag_values(variant).items()
    )


class Bound(NamedTuple):
    tightness: tuple[float, bool]
    shown: str


def bound_of(variant: Variant, kind: str, end: str, inwards: int) -> Bound:
    """The tightest limit at one end. Of equal limits, an exclusive one is the tighter."""
    if kind == "number":
        keywords = {f"{end}imum": False, f"exclusive{end.title()}imum": True}
        bounds = [Bound((-math.inf, False), "none")]
    else:
        keywords = {end + COUNTED[kind]: False}
        bounds = [Bound((0 if end == "min" else -math.inf, False), "none")]
    for node in variant.nodes:
        for keyword in keywords.keys() & node.keys():
            limit, exclusive = node[keyword] * inwards, keywords[keyword]
            shown = f"{node[keyword]} (exclusive)" if exclusive else str(node[keyword])
            if "number" not in variant.types:
                limit, exclusive = math.floor(limit) + 1 if exclusive else math.ceil(limit), False
            bounds.append(Bound((limit, exclusive), shown))
    return max(bounds)


def keeps_steps(variant: Variant, other: Variant) -> bool:
    """Whether each number of `variant` meets every `multipleOf` of `other`."""
    own, asked = (
        [Fraction(str(node["multipleOf"])) for node in side.nodes if "multipleOf" in node]
        for side in (variant, other)
    )
    own += [] if "number" in variant.types else [Fraction(1)]
    return all(any(step % divisor == 0 for step in own) for divisor in asked)


def conditions_of(variant: Variant, keywords: tuple[str, ...]) -> set[bytes]:
    return {
        _fingerprint(variant.graph, pointer, {word: node[word] for word in keywords if word in node})
        for pointer, node in zip(variant.pointers, variant.nodes, strict=True)
        if node.get(keywords[0], False) is not False
    }


def fingerprints(shape: Shape) -> list[bytes]:
    return [_fingerprint(shape.graph, pointer, shape.graph.at(pointer)) for pointer in shape.pointers]


def _fingerprint(graph: Graph, pointer: str, schema: JsonObject) -> bytes:
    """Equal for schemas that differ only in their wording and in the names of their definitions."""
    parts = []
    reached = [(pointer, schema)]
    numbers: dict[str, int] = {}
    for start, definition in reached:
        own = {word: value for word, value in definition.items() if word not in ("$defs", "definitions")}
        for at, node in sorted(walk(own, start), key=lambda found: found[0]):
            target = graph.target(at) if "$ref" in node else None
            if target is not None and target not in numbers:
                numbers[target] = len(numbers)
                reached.append((target, graph.at(target)))
            kept = {word: value for word, value in node.items() if word not in _WITHOUT_EFFECT}
            reference = node.get("$ref") if target is None else numbers[target]
            parts.append([map_subschemas(kept, lambda below: below is not False), reference])
    return canonical(parts)
