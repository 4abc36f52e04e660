"""Every faulty field of an invalid value, so that a model can mend them all in one round."""

from collections.abc import Callable, Iterator
from itertools import islice

from toolwire.core.errors import suggest
from toolwire.core.result import Problem
from toolwire.core.values import FieldPath, Json, JsonObject, shorten, show_path
from toolwire.schema import budget
from toolwire.schema.describe import describe, preview
from toolwire.schema.shape import Shape, Variant, type_of

MAX_PROBLEMS = 20
_MAX_STEPS = 2000

_Fault = tuple[FieldPath, str]


def find_problems(
    value: Json, shape: Shape, *, may_quote: Callable[[Json], bool] = lambda _: True
) -> list[Problem]:
    """At least one problem, for a value that `shape` does not accept."""
    try:
        faults = _Search(may_quote).faults(value, shape)
    except RecursionError:
        faults = [((), "does not fit the schema")]
    return [Problem(shorten(show_path(path), 2000), message) for path, message in faults]


def summarise(problems: list[Problem]) -> str:
    return "; ".join(f"{one.field}: {one.message}" if one.field else one.message for one in problems)


class _Search:
    """Paths are relative, so one finding serves every union branch that reaches the same value."""

    def __init__(self, may_quote: Callable[[Json], bool]) -> None:
        self._may_quote = may_quote
        self._known: dict[tuple[int, Shape], list[_Fault]] = {}

    def faults(self, value: Json, shape: Shape) -> list[_Fault]:
        budget.remaining()
        key = (id(value), shape)
        if key not in self._known:
            inner = self._inner_faults(value, shape) if len(self._known) < _MAX_STEPS else []
            self._known[key] = inner or [((), self._mismatch(value, shape))]
        return self._known[key]

    def _inner_faults(self, value: Json, shape: Shape) -> list[_Fault]:
        if not isinstance(value, dict | list):
            return []
        variants = [variant for variant in shape.variants if type_of(value) in variant.types]
        if isinstance(value, dict):
            variants = [variant for variant in variants if _tags_agree(value, variant)] or variants
        findings = [self._in_variant(value, variant) for variant in variants]
        fewest = min(map(len, findings), default=0)
        closest = list(dict.fromkeys(tuple(found) for found in findings if len(found) == fewest))
        if not closest:
            return []
        shared = [fault for fault in closest[0] if all(fault in found for found in closest)]
        if len(closest) == 1:
            return shared
        ways = [
            ", ".join(f"{show_path(at)}: {text}" for at, text in found if (at, text) not in shared)
            for found in closest[:5]
        ]
        return [*shared, ((), shorten(f"fits none of its alternatives ({' | or '.join(ways)})", 600))]

    def _in_variant(self, value: Json, variant: Variant) -> list[_Fault]:
        members = self._in_object if isinstance(value, dict) else self._in_array
        faults = list(islice(members(value, variant), MAX_PROBLEMS))
        if not faults and (conditional := variant.given(value)) and not conditional.accepts(value):
            return self.faults(value, conditional)
        return faults

    def _in_object(self, value: JsonObject, variant: Variant) -> Iterator[_Fault]:
        absent = [name for name in variant.properties if name not in value]
        for name in variant.required:
            if name not in value:
                yield (name,), f"is required: send {describe(variant.member(name))}"
        for name, member in value.items():
            if variant.forbids(name):
                known = shorten(", ".join(variant.properties), 300) or "none"
                yield (shorten(name, 200),), f"is not a known field (known: {known}).{suggest(name, absent)}"
            elif not (shape := variant.member(name)).accepts(member):
                yield from (((name, *path), text) for path, text in self.faults(member, shape))
        for node in variant.nodes:
            for name, needed in node.get("dependentRequired", {}).items():
                missing = [other for other in needed if name in value and other not in value]
                yield from (((other,), f"is required when {name} is given") for other in missing)

    def _in_array(self, value: list[Json], variant: Variant) -> Iterator[_Fault]:
        for index, item in enumerate(value):
            if not (shape := variant.item(index)).accepts(item):
                yield from (((index, *path), text) for path, text in self.faults(item, shape))

    def _mismatch(self, value: Json, shape: Shape) -> str:
        if _is_overlap(value, shape):
            return "fits more than one of its alternatives, and must fit exactly one"
        if not self._may_quote(value):
            return f"expected {describe(shape)}"
        choices = [one for variant in shape.variants for one in variant.choices or () if isinstance(one, str)]
        nearest = suggest(value, choices) if isinstance(value, str) else ""
        return f"expected {describe(shape)}, got {preview(value)}{nearest and '.'}{nearest}"


def _tags_agree(value: JsonObject, variant: Variant) -> bool:
    """Whether `value` carries the constants by which a tagged union tells this variant."""
    return all(
        shape.accepts(value[name])
        for name, shape in variant.properties.items()
        if name in value and len(shape.variants) == 1 and len(shape.variants[0].choices or ()) == 1
    )


def _is_overlap(value: Json, shape: Shape) -> bool:
    graph = shape.graph
    unions = {at for variant in shape.variants for at in variant.pointers if "oneOf" in graph.at(at)}
    return any(
        sum(graph.test(f"{at}/oneOf/{index}")(value) for index in range(len(graph.at(at)["oneOf"]))) > 1
        for at in unions
    )
