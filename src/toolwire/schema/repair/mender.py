"""The walk that gathers every reading of an invalid value, and keeps one only if it is alone."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from toolwire.core.values import FieldPath, Json, JsonObject, canonical
from toolwire.schema import budget
from toolwire.schema.digits import Digits
from toolwire.schema.repair.characters import trim
from toolwire.schema.repair.keys import respellings, unwrapped
from toolwire.schema.repair.scalars import NULL_WORDS, scalar_readings
from toolwire.schema.repair.text import Unreadable, read_leniently
from toolwire.schema.shape import ALL_TYPES, Shape, Variant, type_of

_NOT_ONE_ITEM = re.compile(r"^[\[({<【〔]|[,;|、،؛\t\n\r\u2028]")


class Fix(NamedTuple):
    path: FieldPath
    before: Json
    after: Json
    rule: str


class Mended(NamedTuple):
    """Paths are relative, so one result serves every union branch that reaches the same value."""

    value: Json
    fixes: tuple[Fix, ...] = ()

    def after(self, *fixes: Fix) -> "Mended":
        return Mended(self.value, (*fixes, *self.fixes))

    def fixes_at(self, step: str | int) -> list[Fix]:
        return [fix._replace(path=(step, *fix.path)) for fix in self.fixes]


class Mender:
    """For one call. A result may still be invalid: what could be mended is, so that only true faults remain."""

    def __init__(self, tool_name: str, max_depth: int, null_is_absent: bool, digits: Digits) -> None:
        self._digits = digits
        self._tool_name = tool_name
        self._max_depth = max_depth
        self._null_is_absent = null_is_absent
        # Each entry holds its value, so that no id is used again.
        self._known: dict[tuple[int, Shape, bool], tuple[Json, Mended]] = {}

    def arguments(self, value: Json, root: Shape) -> Mended:
        """Raises `Unreadable` for text that is not JSON."""
        if isinstance(value, str):
            if not trim(value):
                return self.arguments({}, root).after(Fix((), value, {}, "no_arguments"))
            read, rules = read_leniently(value, self._max_depth, prose_may_follow=True)
            read = self._digits.rounded(read)
            if not isinstance(read, str):
                return self.arguments(read, root).after(*(Fix((), value, read, rule) for rule in rules))
            return self.arguments(read, root).after(Fix((), value, read, "double_encoded"))
        if value is None:
            return self.arguments({}, root).after(Fix((), None, {}, "no_arguments"))
        if isinstance(value, dict) and root.accepts(value):
            return Mended(value)
        declared = {name for variant in root.variants for name in variant.properties}
        if (inner := unwrapped(value, declared, self._tool_name)) is not None:
            try:
                return self.arguments(inner, root).after(Fix((), value, inner, "spare_wrapper"))
            except Unreadable:
                pass
        return self.mend(value, root) if isinstance(value, dict) else Mended(value)

    def mend(self, value: Json, shape: Shape, *, is_item: bool = False) -> Mended:
        budget.remaining()
        if shape.accepts(value):
            return Mended(value)
        key = (id(value), shape, is_item)
        if key not in self._known:
            self._known[key] = value, Mended(value)  # a schema that leads back here finds nothing new
            self._known[key] = value, self._choose(value, shape, is_item)
        return self._known[key][1]

    def _choose(self, value: Json, shape: Shape, is_item: bool) -> Mended:
        # Within an array, [1, 2] could as well be [[1, 2]] as [[1], [2]]. And where the value's own type is
        # allowed, it is a faulty value of that type.
        may_wrap = not is_item and type_of(value) not in shape.types and _is_one_item(value)
        readings = [one for variant in shape.variants for one in self._readings(value, variant, may_wrap)]
        valid = [one for one in readings if shape.accepts(one.value)]
        if valid:
            # 6 and 6.0 are one number, but Python also takes True for 1.
            distinct = {one.value if _is_number(one.value) else canonical(one.value) for one in valid}
            return min(valid, key=lambda one: len(one.fixes)) if len(distinct) == 1 else Mended(value)
        partial = [one for one in readings if one.fixes and _is_same_container(value, one)]
        return partial[0] if len({canonical(one.value) for one in partial}) == 1 else Mended(value)

    def _readings(self, value: Json, variant: Variant, may_wrap: bool) -> Iterator[Mended]:
        if isinstance(value, dict | list) and type_of(value) in variant.types:
            yield self._inside(value, variant)
            return
        for reading, rule in scalar_readings(value, variant):
            # With no type stated, a value of another type would only slip past the rules for its own.
            if variant.types != ALL_TYPES or type(reading) is type(value):
                yield Mended(reading, (Fix((), value, reading, rule),))
        if isinstance(value, str) and "string" not in variant.types and variant.types & {"array", "object"}:
            read = self._structure_in(value)
            if read is not None and type_of(read) in variant.types:
                yield self._inside(read, variant).after(Fix((), value, read, "json_in_text"))
                return
        if may_wrap and "array" in variant.types:
            yield self._array([value], variant).after(Fix((), value, [value], "lone_item"))

    def _structure_in(self, text: str) -> Json:
        try:
            read, _ = read_leniently(text, self._max_depth, prose_may_follow=False)
        except Unreadable:
            return None
        if isinstance(read, str):
            return self._structure_in(read)
        return self._digits.rounded(read) if isinstance(read, dict | list) else None

    def _inside(self, value: Json, variant: Variant) -> Mended:
        mended = self._object(value, variant) if isinstance(value, dict) else self._array(value, variant)
        if variant.is_conditional and (conditional := variant.given(mended.value)):
            return self.mend(mended.value, conditional).after(*mended.fixes)
        return mended

    def _array(self, value: list[Json], variant: Variant) -> Mended:
        items = [self.mend(item, variant.item(index), is_item=True) for index, item in enumerate(value)]
        fixes = [fix for index, item in enumerate(items) if item.fixes for fix in item.fixes_at(index)]
        return Mended([item.value for item in items], tuple(fixes))

    def _object(self, value: JsonObject, variant: Variant) -> Mended:
        renamed = respellings(value, variant)
        fixes = [Fix((name,), key, name, "key_spelling") for key, name in renamed.items()]
        members = {}
        for name, member in {renamed.get(key, key): member for key, member in value.items()}.items():
            shape = variant.member(name)
            mended = self.mend(member, shape)
            optional = name in variant.properties and name not in variant.required
            if optional and self._is_blank(member, shape) and not shape.accepts(mended.value):
                fixes.append(Fix((name,), member, None, "blank_optional"))
            else:
                members[name] = mended.value
                fixes += mended.fixes_at(name)
        return Mended(members, tuple(fixes))

    def _is_blank(self, value: Json, shape: Shape) -> bool:
        if not isinstance(value, str):
            return value is None and self._null_is_absent
        means_null = trim(value) in NULL_WORDS and shape.types.isdisjoint({"string", "array"})
        return self._null_is_absent and (means_null or not trim(value))


def _is_number(value: Json) -> bool:
    return type(value) in (int, float)


def _is_same_container(value: Json, reading: Mended) -> bool:
    """Whether the faults of a reading that failed are still faults in what was sent."""
    is_container = isinstance(reading.value, dict | list)
    return is_container and (type(value) is type(reading.value) or reading.fixes[0].rule == "json_in_text")


def _is_one_item(value: Json) -> bool:
    if not isinstance(value, str):
        return value is not None
    text = trim(value)
    return (
        bool(text)
        and text not in NULL_WORDS
        and not _NOT_ONE_ITEM.search(unicodedata.normalize("NFKC", text))
    )
