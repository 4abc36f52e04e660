"""Every spelling of a schema that we accept, rewritten as JSON Schema 2020-12."""

import re

from toolwire.core.values import Json, JsonObject, canonical
from toolwire.schema.formats import with_usual_format
from toolwire.schema.ranges import read_range
from toolwire.schema.structure import map_subschemas

_TYPES = {
    "string": ("str", "text", "char"),
    "integer": ("int", "long"),
    "number": ("float", "double"),
    "boolean": ("bool",),
    "array": ("list", "tuple", "arraylist"),
    "object": ("dict", "map", "hashmap"),
    "null": ("none",),
    "any": (),
}
TYPE_NAMES = {spelling: name for name, others in _TYPES.items() for spelling in (name, *others)}

_REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
"""One escape, one whole character class, or the end anchor."""

_OWN_NAMES = tuple(name for name in _TYPES if name != "any")
_MAY_CHANGE = frozenset(
    {"$id", "$recursiveAnchor", "$recursiveRef", "$ref", "$schema", "dependencies", "examples", "id", "items"}
    | {
        "dependentRequired",
        "enum",
        "format",
        "exclusiveMaximum",
        "exclusiveMinimum",
        "nullable",
        "pattern",
        "properties",
        "range",
        "required",
        "x-nullable",
    }
)

_IGNORES_REF_SIBLINGS = re.compile(r"draft-0[3467]")
_KEPT_BESIDE_REF = frozenset(
    {"$ref", "$defs", "definitions", "title", "description", "default", "examples", "nullable", "writeOnly"}
)
_MAY_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "const", "not")
_STAYS_OUTSIDE = ("title", "description", "default", "$defs", "definitions", "writeOnly", "readOnly")
_CLASS_TOKEN = re.compile(r"(\\[wdsWDS])-|-(?=\\[wdsWDS])|\\.", re.DOTALL)


def normalise(schema: Json) -> Json:
    """A new schema with the same meaning. Reads drafts 4 to 2020-12, `nullable` and loose type names."""
    old_draft = isinstance(schema, dict) and bool(_IGNORES_REF_SIBLINGS.search(str(schema.get("$schema"))))

    def rewrite(node: Json) -> Json:
        if isinstance(node, str):
            node = {"type": node}
        if not isinstance(node, dict):
            return node
        if _MAY_CHANGE.isdisjoint(node) and node.get("type", "null") in _OWN_NAMES:  # most of a large schema
            return map_subschemas(node, rewrite)
        if old_draft and "$ref" in node:
            node = {key: value for key, value in node.items() if key in _KEPT_BESIDE_REF or key[:2] == "x-"}
        node = map_subschemas(_lift_required(_split_dependencies(with_usual_format(node))), rewrite)
        for step in (_identifiers, _type_names, _bounds, _tuples, _patterns, _repeats):
            step(node)
        return _nullable(node)

    return rewrite(schema)


def _lift_required(node: JsonObject) -> JsonObject:
    """`required: true` on a property, as in draft 3 and `params_schema`, belongs to its parent."""
    node = dict(node)
    if isinstance(node.get("required"), bool):
        del node["required"]
    properties = node.get("properties")
    if isinstance(properties, dict):
        marked = [
            name
            for name, member in properties.items()
            if isinstance(member, dict) and member.get("required") is True
        ]
        if marked and isinstance(listed := node.get("required", []), list):
            node["required"] = list(dict.fromkeys([*listed, *marked]))
    return node


def _split_dependencies(node: JsonObject) -> JsonObject:
    if not isinstance(node.get("dependencies"), dict):
        return node
    node = dict(node)
    for name, needs in node.pop("dependencies").items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[keyword] = {**node.get(keyword, {}), name: needs}
    return node


def _identifiers(node: JsonObject) -> None:
    node.pop("$schema", None)
    for keyword in ("id", "$id"):
        if isinstance(name := node.get(keyword), str) and name.startswith("#"):
            del node[keyword]
            if re.fullmatch(r"#[A-Za-z_][-\w.]*", name):
                node["$anchor"] = name[1:]
    if node.pop("$recursiveAnchor", None) is True:
        node["$dynamicAnchor"] = "recursive"
    if "$recursiveRef" in node:
        node["$ref"] = node.pop("$recursiveRef")
    if isinstance(node.get("examples"), dict):  # OpenAPI names its examples
        del node["examples"]


def _type_names(node: JsonObject) -> None:
    declared = node.get("type")
    names: list[Json] = declared if isinstance(declared, list) else [declared]
    if not all(isinstance(name, str) for name in names):
        return
    names = list(dict.fromkeys(TYPE_NAMES.get(name.lower(), name) for name in names))
    if "any" in names:
        del node["type"]
    else:
        node["type"] = names if isinstance(declared, list) else names[0]


def _bounds(node: JsonObject) -> None:
    span = node.get("range")
    # On a string or an array, "1-10" could as well be a length. It stays, as a note for the model.
    may_be_length = isinstance(span, str) and any(
        name in str(node.get("type")) for name in ("string", "array")
    )
    if span is not None and not may_be_length and (bounds := read_range(span)) is not None:
        del node["range"]
        node.update(bounds | node)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)


def _tuples(node: JsonObject) -> None:
    if isinstance(node.get("items"), list):
        if positions := node.pop("items"):
            node["prefixItems"] = positions
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if isinstance(reference := node.get("$ref"), str):
        node["$ref"] = re.sub(r"(?<!/properties)/items(?=/[0-9]+(/|$))", "/prefixItems", reference)


def _patterns(node: JsonObject) -> None:
    """Spellings that Python and browsers accept and strict ECMA-262 does not: `\\A`, `\\Z`, `[\\w-.]`."""

    def in_class(match: re.Match[str]) -> str:
        return f"{match[1] or ''}\\-" if match[1] or match[0] == "-" else match[0]

    def piece(match: re.Match[str]) -> str:
        if match[0][0] == "[":
            return _CLASS_TOKEN.sub(in_class, match[0])
        return {r"\A": "^", r"\Z": "$", r"\z": "$"}.get(match[0], match[0])

    if isinstance(node.get("pattern"), str):
        node["pattern"] = _REGEX_TOKEN.sub(piece, node["pattern"])


def _repeats(node: JsonObject) -> None:
    """A name or a choice that is listed twice has one meaning, but validators refuse the schema."""
    for keyword in ("required", "enum"):
        if keyword in node:
            node[keyword] = each_once(node[keyword])
    if isinstance(needs := node.get("dependentRequired"), dict):
        node["dependentRequired"] = {name: each_once(names) for name, names in needs.items()}


def each_once(values: Json) -> Json:
    """A list without its repeats. As in JSON Schema, 1 and 1.0 are one value, and true is another."""
    if not isinstance(values, list):
        return values
    first: dict[object, Json] = {}
    for value in values:
        first.setdefault(value if type(value) in (str, int, float) else canonical(value), value)
    return list(first.values())


def _nullable(node: JsonObject) -> JsonObject:
    if True not in [node.pop("nullable", None), node.pop("x-nullable", None)]:
        return node
    if any(keyword in node for keyword in _MAY_REFUSE_NULL):
        outside = {key: node.pop(key) for key in list(node) if key in _STAYS_OUTSIDE or key[:2] == "x-"}
        return {"anyOf": [node, {"type": "null"}], **outside}
    if "type" in node:
        names = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = names if "null" in names else [*names, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    return node
