"""Keeping secret parameters out of logs, errors, corrections and published schemas.

A parameter is secret if its schema marks it, or if it has a well-known secret name.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from toolwire.core.values import FieldPath, Json, JsonObject, decode, encode, follow_pointer, to_text
from toolwire.schema.secret_names import is_secret_name
from toolwire.schema.shape import Graph, Shape, Variant
from toolwire.schema.structure import escape, walk

MASK = "***"

_SHORTEST_SCRUBBED = 3
_MAX_SPELLINGS = 5000
_MAX_SHAPES = 5000
_LONGEST_SEARCHED = 65536
_STARTS_AS_JSON = re.compile(r"""\s*[{\[｛`]|\s*"[{\[]""")
_KEY_IN_TEXT = re.compile(r"""(?<![\w-])([\w-]++(?: [\w-]++)?)[\\"'”’\s]*+[:：=]""")
_ESCAPED_CHARACTER = re.compile(r"\\+u([0-9a-fA-F]{4})")
_AUTHORIZATION = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)
# pydantic's errors quote the two ends of a long input, which no search for a whole secret finds.
_QUOTED_INPUT = re.compile(r"(?<=input_value=).{0,200}?(?=, input_type=)")


def find_secrets(graph: Graph) -> "Secrets | None":
    """`None` for arguments that have neither a secret parameter nor a free-form part that could hold one."""
    if _declares_secrets(graph.schema):
        return Secrets(graph.root, are_declared=True)
    return Secrets(graph.root, are_declared=False) if _has_free_form(graph.root) else None


def without_secret_defaults(schema: JsonObject) -> JsonObject:
    """An input schema as it may be published, for a tool that applies its defaults itself."""
    graph, published = Graph(schema), schema
    for pointer, node in walk(schema):
        for name, member in node.get("properties", {}).items():
            default = member.get("default") if isinstance(member, dict) else None
            if not default or not (isinstance(default, dict | list) or _may_be_secret(name, member)):
                continue
            secrets = Secrets(graph.shape([pointer]), are_declared=False)
            if any(secrets.hidden_in({name: default})):
                # Parts of a schema are shared between tools. The copy shares none, not even within itself.
                published = decode(encode(schema)) if published is schema else published
                del follow_pointer(published, f"{pointer}/properties/{escape(name)}")["default"]
    return published


def _may_be_secret(name: str, schema: JsonObject) -> bool:
    """A quick test, which spares most tools a walk of their graph at registration."""
    return is_secret_name(name) or any(_is_marked(node) or "$ref" in node for _, node in walk(schema))


class Secrets:
    """For one tool. If it declares a secret, a value that has no place in its schema may be that secret under
    a misspelt key, and is hidden too. In a free-form object only the names tell.
    """

    def __init__(self, root: Shape, *, are_declared: bool) -> None:
        self._root = root
        self._are_declared = are_declared

    def mask(self, value: Json, path: FieldPath = ()) -> Json:
        """`value`, which stands at `path` of the arguments, without its secrets."""
        shapes = [self._root]
        for step in path:
            below = None if _any_marked(shapes) else self._below(shapes, step)
            if below is None:
                return MASK
            shapes = below
        return self._mask(value, shapes, [])

    def hidden_in(self, arguments: Json) -> Iterator[Json]:
        """Each value that `mask` hides, and all that is inside it: the very objects, not copies."""
        hidden: list[Json] = []
        self._mask(arguments, [self._root], hidden)
        while hidden:
            yield (value := hidden.pop())
            if isinstance(value, dict | list):
                hidden.extend(value.values() if isinstance(value, dict) else value)

    def scrub(self, text: str, arguments: Iterable[Json]) -> str:
        """A tool's own words, without any secret of these arguments."""
        spellings = {
            spelling
            for given in arguments
            for value in self.hidden_in(given)
            for spelling in _spellings(value)
            if len(spelling) >= _SHORTEST_SCRUBBED
        }
        for spelling in sorted(spellings, key=len, reverse=True)[:_MAX_SPELLINGS]:
            text = text.replace(spelling, MASK)
        return _QUOTED_INPUT.sub(MASK, text) if spellings else text

    def _mask(self, value: Json, shapes: list[Shape], hidden: list[Json]) -> Json:
        """No `shapes` means that the schema says nothing of this position."""
        if shapes and _any_marked(shapes):
            hidden.append(value)
            return MASK
        if isinstance(value, dict):
            return {key: self._mask_member(key, member, shapes, hidden) for key, member in value.items()}
        if isinstance(value, list):
            return [self._mask_member(index, item, shapes, hidden) for index, item in enumerate(value)]
        if value is None or (shapes and all(map(_is_scalar, shapes))):
            return value
        is_misplaced = bool(shapes) and not any("string" in shape.types for shape in shapes)
        if isinstance(value, str) and (is_misplaced or _STARTS_AS_JSON.match(value)):
            return self._mask_text(value, shapes, hidden)
        if is_misplaced and self._may_be_declared_secret(shapes):
            hidden.append(value)
            return MASK
        return value

    def _mask_member(self, step: str | int, value: Json, shapes: list[Shape], hidden: list[Json]) -> Json:
        below = self._below(shapes, step)
        if below is not None:
            return self._mask(value, below, hidden)
        if value is None or isinstance(value, bool):
            return value
        hidden.append(value)
        return MASK

    def _mask_text(self, text: str, shapes: list[Shape], hidden: list[Json]) -> str:
        """Text where a container may stand can spell one out, secrets and all."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(read := decode(text), dict | list):
                inner: list[Json] = []
                masked = to_text(self._mask(read, shapes, inner))
                hidden += [text, *inner] if inner else []
                # Reading kept only the last of two equal keys, so the text may name a secret that `read` lacks.
                return masked if inner or self._are_declared or _names_a_secret(text) else text
        if self._may_be_declared_secret(shapes) or _names_a_secret(text):
            hidden.append(text)
            return MASK
        return text

    def _may_be_declared_secret(self, shapes: list[Shape]) -> bool:
        """Whether a value that is not the container which `shapes` ask for may be meant for a secret in it."""
        if not self._are_declared:
            return False
        return not all(shape.variants for shape in shapes) or any(
            _is_unknown(shape)
            or any(_is_secret_node(node) for variant in shape.variants for node in variant.nodes)
            for shape in _reachable(shapes)
        )

    def _below(self, shapes: list[Shape], step: str | int) -> list[Shape] | None:
        """The shapes of a member or an item. `None` if it is to be hidden."""
        is_named = isinstance(step, str) and is_secret_name(step)
        if not shapes:
            return None if is_named else []
        variants = [variant for shape in shapes for variant in shape.variants]
        found = [
            variant.member(step) if isinstance(step, str) else variant.item(step) for variant in variants
        ]
        found = [shape for shape in dict.fromkeys(found) if shape.pointers and shape.variants]
        if is_named and not (found and all(shape.types <= {"boolean", "null"} for shape in found)):
            return None
        if not self._are_declared:
            return found
        if any(map(_is_unknown, shapes)):
            return None
        if isinstance(step, int):
            return found if any("array" in variant.types for variant in variants) else None
        if any(step in variant.properties for variant in variants):
            return found or None
        objects = [variant for variant in variants if "object" in variant.types]
        is_free_form = objects and not any(variant.properties or variant.forbids(step) for variant in objects)
        return found if is_free_form else None


def _is_scalar(shape: Shape) -> bool:
    return bool(shape.types) and shape.types.isdisjoint({"object", "array"})


def _is_marked(node: JsonObject) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


def _any_marked(shapes: list[Shape]) -> bool:
    return any(_is_marked(node) for shape in shapes for variant in shape.variants for node in variant.nodes)


def _is_secret_node(node: JsonObject) -> bool:
    """Whether it is marked, or names a member that is secret. A switch such as `show_password` is not."""
    properties = node.get("properties", {})
    return _is_marked(node) or any(
        is_secret_name(name) and not _is_switch(properties.get(name))
        for name in (*properties, *node.get("required", ()))
    )


def _is_switch(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "boolean"


def _declares_secrets(schema: Json) -> bool:
    return any(_is_secret_node(node) for _, node in walk(schema))


def _is_unknown(shape: Shape) -> bool:
    """Whether a mark could apply below this shape by a way that its variants do not show."""
    return any(
        "$dynamicRef" in node
        or ("$ref" in node and shape.graph.target(pointer) is None)
        or (variant.is_conditional and _marks_conditionally(node))
        for variant in shape.variants
        for pointer, node in zip(variant.pointers, variant.nodes, strict=True)
    )


def _marks_conditionally(node: JsonObject) -> bool:
    branches = {keyword: node[keyword] for keyword in ("then", "else", "dependentSchemas") if keyword in node}
    return any(_is_marked(inner) or "$ref" in inner for _, inner in walk(branches))


def _reachable(shapes: list[Shape]) -> Iterator[Shape]:
    """These shapes, and those of all the members and items below them."""
    waiting, seen = list(shapes), set(shapes)
    while waiting and len(seen) < _MAX_SHAPES:
        yield (shape := waiting.pop())
        for variant in shape.variants:
            members = [*variant.properties.values(), variant.member("")] if "object" in variant.types else []
            items = variant.items if "array" in variant.types else []
            fresh = {inner for inner in (*members, *items) if inner.pointers} - seen
            seen |= fresh
            waiting += fresh


def _has_free_form(root: Shape) -> bool:
    return any(_is_free_form(variant) for shape in _reachable([root]) for variant in shape.variants)


def _is_free_form(variant: Variant) -> bool:
    """Whether it invites keys that the schema does not list."""
    if "array" in variant.types and not variant.items[-1].pointers and "maxItems" not in variant.nodes[-1]:
        return True
    if "object" not in variant.types:
        return False
    if variant.get("patternProperties") or variant.is_conditional:
        return True
    return not variant.forbids("") and (not variant.properties or bool(variant.member("").pointers))


def _names_a_secret(text: str) -> bool:
    if len(text) > _LONGEST_SEARCHED:
        return True
    unescaped = _ESCAPED_CHARACTER.sub(lambda found: chr(int(found[1], 16)), text)
    return any(map(is_secret_name, _KEY_IN_TEXT.findall(unescaped)))


def _spellings(value: Json) -> set[str]:
    """How a message may write a value: as it is, in Python's or JSON's quotes, or in a URL."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return {str(value)}
    if not isinstance(value, str):
        return set()
    encoded = value.encode(errors="replace")
    spellings = {value, value.strip(), repr(value)[1:-1], repr(encoded)[2:-1]}
    spellings |= {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    spellings |= {quote(encoded), quote(encoded, safe=""), quote_plus(encoded)}
    return spellings | set(_AUTHORIZATION.findall(value))
