"""Keeping parameters that are marked secret out of logs, errors and corrections."""

from collections.abc import Iterable

from toolwire.core.values import FieldPath, Json, to_text
from toolwire.schema.shape import Shape, Variant
from toolwire.schema.structure import walk

MASK = "***"

_SHORTEST_SCRUBBED = 3


def has_secrets(schema: Json) -> bool:
    return any(_is_marked(node) for _, node in walk(schema))


def _is_marked(node: Json) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


class Secrets:
    """For a tool that has some. Whatever cannot be placed in the schema may be one, so it is hidden too."""

    def __init__(self, root: Shape) -> None:
        self._root = root

    def mask(self, value: Json, path: FieldPath = ()) -> Json:
        """`value`, which stands at `path` of the arguments, without its secrets."""
        shapes = [self._root]
        for step in path:
            if _any_marked(shapes):
                return MASK
            shapes = _below(shapes, step)
        return _mask(value, shapes, [])

    def scrub(self, text: str, arguments: Iterable[Json]) -> str:
        """A tool's own words, without any secret of these arguments."""
        hidden: list[Json] = []
        for one in arguments:
            _mask(one, [self._root], hidden)
        spellings = set()
        while hidden:
            value = hidden.pop()
            if isinstance(value, dict | list):
                hidden.extend(value.values() if isinstance(value, dict) else value)
            elif isinstance(value, str):
                spellings |= {value, repr(value)[1:-1], to_text(value)[1:-1]}
            elif type(value) in (int, float):
                spellings.add(str(value))
        for spelling in sorted(spellings, key=len, reverse=True)[:1000]:
            text = text.replace(spelling, MASK) if len(spelling) >= _SHORTEST_SCRUBBED else text
        return text


def _any_marked(shapes: list[Shape]) -> bool:
    return any(_is_marked(node) for shape in shapes for variant in shape.variants for node in variant.nodes)


def _below(shapes: list[Shape], step: str | int) -> list[Shape]:
    variants = [variant for shape in shapes for variant in shape.variants]
    if any(variant.is_conditional and _marks_conditionally(variant) for variant in variants):
        return []
    found = [variant.member(step) if isinstance(step, str) else variant.item(step) for variant in variants]
    return [shape for shape in dict.fromkeys(found) if shape.pointers and shape.variants]


def _marks_conditionally(variant: Variant) -> bool:
    keywords = ("then", "else", "dependentSchemas")
    return any(
        has_secrets({keyword: node[keyword] for keyword in keywords if keyword in node})
        for node in variant.nodes
    )


def _mask(value: Json, shapes: list[Shape], hidden: list[Json]) -> Json:
    if shapes and not _any_marked(shapes):
        if isinstance(value, dict):
            return {key: _mask(member, _below(shapes, key), hidden) for key, member in value.items()}
        if isinstance(value, list):
            return [_mask(item, _below(shapes, index), hidden) for index, item in enumerate(value)]
        # Text where a container belongs may spell one out, secrets and all.
        if value is None or all(
            "string" in one.types or not one.types & {"object", "array"} for one in shapes
        ):
            return value
    hidden.append(value)
    return MASK
