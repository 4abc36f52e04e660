"""Equality for the parts of a schema that are not compared by meaning."""

from toolwire.core.values import JsonObject, canonical
from toolwire.schema.shape import Graph, Shape, Variant
from toolwire.schema.structure import map_subschemas, walk

_WITHOUT_EFFECT = frozenset({"$ref", "$defs", "definitions", "$comment", "title", "description", "examples"})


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
