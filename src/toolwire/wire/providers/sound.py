"""A foreign service may list any schema, and one invalid keyword fails a whole request to a provider."""

from collections.abc import Iterator

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject, follow_pointer
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import Graph, compile_schema
from toolwire.schema.structure import map_subschemas, walk
from toolwire.wire.providers.notes import note, noted


def sound(schema: JsonObject) -> Graph:
    """Normalised, with its invalid keywords moved to descriptions, and no reference that leads nowhere."""
    schema = normalise(schema)
    if _compiles(schema):
        return Graph(schema)
    graph = Graph(_mended(schema))
    for pointer, node in walk(graph.schema):
        if "$ref" in node and not _leads_to_a_schema(graph, pointer):
            del node["$ref"]
    return graph


def reachable(graph: Graph) -> Iterator[JsonObject]:
    """Every subschema, also those outside `$defs` that only a reference leads to."""
    seen: set[str] = set()
    starts = [""]
    for start in starts:
        if start not in seen:
            for pointer, node in walk(graph.at(start), start):
                seen.add(pointer)
                yield node
                if _leads_to_a_schema(graph, pointer):
                    starts.append(graph.target(pointer) or "")


def _mended(node: Json) -> Json:
    if not isinstance(node, dict):
        return node if isinstance(node, bool) else {}
    outline = map_subschemas(node, lambda _: True)
    faulty = [key for key in node if key != "$ref" and not _compiles({key: outline[key]})]
    kept = map_subschemas({key: value for key, value in node.items() if key not in faulty}, _mended)
    return noted(kept, [note(key, node[key]) for key in faulty])


def _compiles(schema: JsonObject) -> bool:
    try:
        compile_schema(schema)
    except ConfigError:
        return False
    return True


def _leads_to_a_schema(graph: Graph, pointer: str) -> bool:
    target = graph.target(pointer)
    try:
        return target is not None and isinstance(follow_pointer(graph.schema, target), dict | bool)
    except LookupError:
        return False
