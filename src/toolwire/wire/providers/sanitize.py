"""Making a schema and its keys acceptable to providers, since one invalid keyword fails a whole request."""

import re
from collections.abc import Iterable, Iterator

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject, follow_pointer, to_text
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import Graph, compile_schema
from toolwire.schema.structure import map_subschemas, walk
from toolwire.wire.names import legal_name

_LEGAL_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_QUOTED = r'"(?:[^"\\]|\\.)*"'


def sanitize(schema: JsonObject) -> Graph:
    """Normalised, with its invalid keywords moved to descriptions, and no reference that leads nowhere."""
    schema = normalise(schema)
    if _compiles(schema):
        return Graph(schema)
    graph = Graph(_without_invalid_keywords(schema))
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


def _without_invalid_keywords(node: Json) -> Json:
    if not isinstance(node, dict):
        return node if isinstance(node, bool) else {}
    outline = map_subschemas(node, lambda _: True)
    faulty = [key for key in node if key != "$ref" and not _compiles({key: outline[key]})]
    kept = map_subschemas(
        {key: value for key, value in node.items() if key not in faulty}, _without_invalid_keywords
    )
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


class Keys:
    """One tool's keys. A key has the same alias wherever it stands, so every branch of a union agrees."""

    def __init__(self, graph: Graph) -> None:
        declared = {key for node in reachable(graph) for key in named_keys(node)}
        self.aliases: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        for key in sorted(key for key in declared if not _LEGAL_KEY.fullmatch(key)):
            alias = legal_name(key)
            while alias in declared or alias in self.originals:
                alias = legal_name(f"{alias}.")
            self.aliases[key], self.originals[alias] = alias, key

    def alias(self, key: str) -> str:
        return self.aliases.get(key, key)

    def original(self, key: str) -> str:
        return self.originals.get(key, key)

    def in_value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.alias(key): self.in_value(member) for key, member in value.items()}
        return [self.in_value(item) for item in value] if isinstance(value, list) else value

    def in_message(self, message: str) -> str:
        """Text in double quotes is a value, and stays."""
        keys = "|".join(map(re.escape, sorted(filter(None, self.aliases), key=len, reverse=True)))
        if not keys:
            return message
        return re.sub(rf"(?<!\w)(?:{keys})(?!\w)|{_QUOTED}", lambda found: self.alias(found[0]), message)


def named_keys(node: JsonObject) -> Iterator[str]:
    for keyword in ("properties", "required", "dependentSchemas", "dependentRequired"):
        yield from node.get(keyword, ())
    for needed in node.get("dependentRequired", {}).values():
        yield from needed


def note(keyword: str, value: Json) -> str:
    return f"{keyword}: {to_text(value)}"


def noted(node: JsonObject, notes: Iterable[str]) -> JsonObject:
    if not (text := "; ".join(notes)):
        return node
    return node | {"description": f"{node.get('description', '')} ({text})".lstrip()}
