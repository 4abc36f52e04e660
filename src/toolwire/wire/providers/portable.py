"""A tool's input schema as every provider takes it. It may admit more than the tool does, never less."""

import re
from collections.abc import Iterable

from toolwire.core import messages
from toolwire.core.values import JsonObject, canonical, follow_pointer, to_text
from toolwire.schema.formats import in_standard_words
from toolwire.schema.shape import Graph, Variant
from toolwire.schema.structure import escape
from toolwire.wire.names import legal_name
from toolwire.wire.providers.sanitize import Keys, named_keys, note, noted

_ONE_SCHEMA = frozenset({"contains", "else", "if", "items", "not", "propertyNames", "then"})
_SCHEMA_OR_FLAG = frozenset({"additionalProperties", "unevaluatedItems", "unevaluatedProperties"})
_SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_VALUES = frozenset({"const", "default", "enum", "examples"})
_AS_THEY_ARE = frozenset(
    {"type", "title", "description", "deprecated", "readOnly", "writeOnly", "pattern", "uniqueItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"}
    | {"contentEncoding", "contentMediaType"}
)
_STANDARD_FORMATS = frozenset(
    {"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"}
)
_FOR_MACHINES = re.compile(r"x-.*|\$.*|components|definitions|discriminator", re.DOTALL)
_COMPOSING = ("$ref", "allOf", "anyOf", "oneOf")
_PARTNER = {"then": "if", "else": "if"}
_REFUSED_AT_THE_ROOT = ("enum", "const", "not")


def any_of(choices: Iterable[JsonObject]) -> JsonObject:
    distinct = list({canonical(choice): choice for choice in choices}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def portable(graph: Graph, keys: Keys) -> JsonObject:
    return _Writer(graph, keys).document()


class _Writer:
    """Whatever is referred to moves to `$defs`, so no reference depends on a key, an anchor or the root's form."""

    def __init__(self, graph: Graph, keys: Keys) -> None:
        self._graph = graph
        self._keys = keys
        self._names: dict[str, str] = {}
        self._unwritten: list[str] = []

    def document(self) -> JsonObject:
        is_composed = any(keyword in self._graph.schema for keyword in _COMPOSING)
        root = self._merged_root() if is_composed else self._schema("")
        notes = [note(keyword, root.pop(keyword)) for keyword in _REFUSED_AT_THE_ROOT if keyword in root]
        root = noted(root | {"type": "object", "properties": root.get("properties", {})}, notes)
        # Writing one may find more.
        definitions = {self._names[pointer]: self._schema(pointer) for pointer in self._unwritten}
        return root | ({"$defs": definitions} if definitions else {})

    def _merged_root(self) -> JsonObject:
        """One object with the properties of all alternatives, which the description tells apart."""
        variants = [variant for variant in self._graph.root.variants if "object" in variant.types]
        if not variants:
            return self._schema("", without=_COMPOSING)
        root: JsonObject = {}
        notes = []
        for pointer in variants[0].pointers:
            if all(pointer in variant.pointers for variant in variants):
                part = self._schema(pointer, without=(*_COMPOSING, "properties", "required"))
                clashes = [key for key in part if root.get(_PARTNER.get(key, key), part[key]) != part[key]]
                notes += [note(key, part.pop(key)) for key in clashes]
                root |= part
        names = dict.fromkeys(name for variant in variants for name in variant.properties)
        root["properties"] = {
            self._keys.alias(name): self._labelled(name, any_of(choices))
            for name in names
            if (choices := [self._member(variant, name) for variant in variants if _offers(variant, name)])
        }
        required = [
            name for name in variants[0].required if all(name in variant.required for variant in variants)
        ]
        root["required"] = [self._keys.alias(name) for name in required]
        for keyword in ("additionalProperties", "patternProperties"):
            # Each alternative may admit keys of its own beyond those that it names.
            if keyword not in root and any(variant.get(keyword) for variant in variants):
                root["additionalProperties"] = True
        if len(variants) > 1:
            forms = " | ".join(dict.fromkeys(map(self._usage, variants)))
            notes.append(messages.text("wire.send_one_of", forms=forms))
        return noted(root, notes)

    def _member(self, variant: Variant, name: str) -> JsonObject:
        parts = [self._schema(pointer) for pointer in variant.properties[name].pointers]
        return parts[0] if len(parts) == 1 else {"allOf": parts}

    def _usage(self, variant: Variant) -> str:
        def entry(name: str) -> str:
            choices = [member.choices or [] for member in variant.member(name).variants]
            is_tag = len(choices) == 1 and len(choices[0]) == 1
            tag = f"={to_text(choices[0][0])}" if is_tag else ""
            return f"{self._keys.alias(name)}{'' if name in variant.required else '?'}{tag}"

        names = dict.fromkeys([*variant.properties, *variant.required])
        return "{" + ", ".join(entry(name) for name in names if not variant.forbids(name)) + "}"

    def _schema(self, pointer: str, without: tuple[str, ...] = ()) -> JsonObject:
        source = follow_pointer(self._graph.schema, pointer)
        if not isinstance(source, dict):
            return {} if source else {"not": {}}
        source = source | in_standard_words(source)
        node: JsonObject = {}
        notes = []
        for keyword, value in source.items():
            if keyword in without:
                continue
            if written := self._keyword(pointer, source, keyword):
                node |= written
            elif not _FOR_MACHINES.fullmatch(keyword):
                notes.append(note(keyword, value))
        types = node.get("type", ())
        if "object" in types and "properties" not in without:
            node.setdefault("properties", {})
        if "array" in types:
            node.setdefault("items", {})
        return noted(node, notes)

    def _keyword(self, pointer: str, source: JsonObject, keyword: str) -> JsonObject:
        """Empty for a keyword that is not passed on."""
        value, at, alias = source[keyword], f"{pointer}/{keyword}", self._keys.alias
        if keyword == "$ref":
            return self._reference(pointer)
        if keyword == "items" and value is False:
            positions = len(source.get("prefixItems", ()))
            return {"items": {}, "maxItems": min(positions, source.get("maxItems", positions))}
        if keyword.startswith("unevaluated") and value is False:
            return {}  # it would refuse whatever only a keyword that is not passed on had evaluated
        if keyword == "propertyNames" and any(key in self._keys.aliases for key in named_keys(source)):
            return {}
        if keyword in _ONE_SCHEMA or (keyword in _SCHEMA_OR_FLAG and isinstance(value, dict)):
            value = self._schema(at)
        elif keyword in _SCHEMA_LISTS:
            value = [self._schema(f"{at}/{index}") for index in range(len(value))]
            if keyword == "oneOf" and "anyOf" not in source:
                keyword = "anyOf"  # a format that is not passed on may be all that told the branches apart
        elif keyword == "properties":
            names = [name for name in value if value[name] is not False]
            value = {
                alias(name): self._labelled(name, self._schema(f"{at}/{escape(name)}")) for name in names
            }
        elif keyword == "dependentSchemas":
            value = {alias(name): self._schema(f"{at}/{escape(name)}") for name in value}
        elif keyword == "patternProperties":
            value = {pattern: self._schema(f"{at}/{escape(pattern)}") for pattern in value}
        elif keyword == "dependentRequired":
            value = {alias(name): list(map(alias, needed)) for name, needed in value.items()}
        elif keyword == "required":
            value = list(map(alias, value))
        elif keyword in _VALUES:
            value = self._keys.in_value(value)
        elif keyword not in _AS_THEY_ARE | _SCHEMA_OR_FLAG and (
            keyword != "format" or value not in _STANDARD_FORMATS
        ):
            return {}
        return {keyword: value}

    def _labelled(self, name: str, node: JsonObject) -> JsonObject:
        """An alias means nothing, so the description begins with the key that it stands for."""
        if name not in self._keys.aliases:
            return node
        return node | {"description": f"{name}: {node['description']}" if node.get("description") else name}

    def _reference(self, pointer: str) -> JsonObject:
        target = self._graph.target(pointer)
        if target is None:
            return {}
        if target not in self._names:
            name = legal_name(target.rpartition("/")[2] or "root")
            self._names[target] = legal_name(f"{name}.{target}") if name in self._names.values() else name
            self._unwritten.append(target)
        return {"$ref": f"#/$defs/{self._names[target]}"}


def _offers(variant: Variant, name: str) -> bool:
    return name in variant.properties and not variant.forbids(name)
