"""`data` is always an object or an array: how values and their schemas are brought to that form."""

import re
from collections.abc import Sequence

from toolwire.core.envelope import Envelope
from toolwire.core.values import Json, JsonObject, decode, digest, encode
from toolwire.schema.shape import ALL_TYPES, Graph, Variant
from toolwire.schema.structure import embed, walk

_SCALARS = frozenset({"string", "number", "integer", "boolean"})
_NOTHING = {"type": "object", "maxProperties": 0}
_DEFINITION = re.compile(r"/(?:\$defs|definitions)/([A-Za-z0-9_.-]+)")
_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "example"})


def as_data(value: Json) -> Json:
    if isinstance(value, (dict, list)):
        return value
    return {} if value is None else {"result": value}


def unwrap_array(data: Json, schema: JsonObject) -> Json:
    """An array travels as `{"result": [...]}` where a dialect wants an object."""
    is_wrapped = schema.get("type") == "array" and isinstance(data, dict) and data.keys() == {"result"}
    return data["result"] if is_wrapped and isinstance(data["result"], list) else data


def data_schema(schema: JsonObject) -> JsonObject:
    """The schema of `as_data(value)`, for values that fit `schema`."""
    if schema.get("type") in ("object", "array"):
        return schema
    if isinstance(schema.get("type"), str) and schema["type"] in _SCALARS:
        return result_schema(schema, "")
    types = Graph(schema).root.types
    if types == ALL_TYPES:
        return schema
    if types == {"null"}:
        return dict(_NOTHING)
    if types <= _SCALARS:
        return result_schema(schema, "")
    forms = []
    if types & {"object", "array"}:
        forms.append(embed(schema, "/anyOf/0"))
    if types & _SCALARS:
        forms.append(result_schema(schema, f"/anyOf/{len(forms)}"))
    if "null" in types:
        forms.append(_NOTHING)
    return {"anyOf": forms} if len(forms) > 1 else schema


def result_schema(schema: JsonObject, pointer: str) -> JsonObject:
    """The schema of `{"result": value}`, to stand at `pointer`."""
    result = embed(schema, f"{pointer}/properties/result")
    return {"type": "object", "properties": {"result": result}, "required": ["result"]}


def unwrapped_schema(schema: JsonObject, envelope: Envelope) -> JsonObject | None:
    """`schema` is normalised and compiles. `None` if it does not describe the data."""
    graph = Graph(schema)
    extractor = _Extractor(graph)
    forms: list[JsonObject] = []
    for variant in graph.root.variants:
        code = variant.member(envelope.code)
        if "object" not in variant.types or not any(map(code.accepts, envelope.success)):
            continue  # this form is a failure's
        if envelope.data is not None:
            form = extractor.joined(variant.member(envelope.data).pointers, inline=True)
        else:
            form = _other_fields(variant, envelope, extractor)
        if form.keys() <= _ANNOTATIONS:
            return None
        if form not in forms:
            forms.append(form)
    if not forms:
        return None
    root = forms[0] if len(forms) == 1 else {"anyOf": forms}
    definitions = extractor.definitions()
    return root | {"$defs": definitions} if definitions else root


def _other_fields(variant: Variant, envelope: Envelope, extractor: "_Extractor") -> JsonObject:
    if envelope.code not in variant.properties:
        return {}
    removed = (envelope.code, envelope.message)
    properties = {
        name: extractor.joined(shape.pointers)
        for name, shape in variant.properties.items()
        if name not in removed
    }
    required = [name for name in variant.required if name not in removed]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


class _Extractor:
    """Copies parts of a schema, and gathers what they refer to as the definitions of a new one."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names: dict[str, str] = {}

    def joined(self, pointers: Sequence[str], *, inline: bool = False) -> JsonObject:
        """All of them in one. With `inline` a lone reference is followed, so that the type stands at the top."""
        telling = [at for at in pointers if self._graph.at(at).keys() - _ANNOTATIONS] or list(pointers[:1])
        if len(telling) > 1:
            # A generic wrapper says `object` of its data whatever it is, and each operation then refines it.
            refined = [at for at in telling if self._graph.at(at).keys() - _ANNOTATIONS != {"type"}]
            telling = refined or telling[-1:]
        if len(telling) != 1:
            return {"allOf": [self._copy(at) for at in telling]} if telling else {}
        pointer, seen = telling[0], set()
        while inline and pointer not in seen and self._graph.at(pointer).keys() - _ANNOTATIONS == {"$ref"}:
            seen.add(pointer)
            target = self._graph.target(pointer)
            pointer = pointer if target is None else target
        return self._copy(pointer)

    def definitions(self) -> JsonObject:
        copied: JsonObject = {}
        while waiting := [(at, name) for at, name in self._names.items() if name not in copied]:
            copied |= {name: self._copy(at) for at, name in waiting}
        return copied

    def _copy(self, pointer: str) -> JsonObject:
        original = self._graph.at(pointer)
        copy: JsonObject = {"not": {}} if original == {"type": []} else decode(encode(original))
        for at, node in walk(copy, pointer):
            for keyword in ("$id", "$anchor", "$defs", "definitions", "$dynamicRef"):
                node.pop(keyword, None)
            if node.pop("$ref", None) is not None and (target := self._graph.target(at)) is not None:
                node["$ref"] = f"#/$defs/{self._name(target)}"
        return copy

    def _name(self, pointer: str) -> str:
        if pointer not in self._names:
            plain = _DEFINITION.fullmatch(pointer)
            is_free = plain and plain[1] not in self._names.values()
            self._names[pointer] = plain[1] if plain and is_free else f"part_{digest(pointer)[:8]}"
        return self._names[pointer]
