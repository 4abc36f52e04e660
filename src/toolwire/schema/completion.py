"""The two things done to valid arguments: `30.0` becomes `30` for an integer, and defaults are filled in."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from toolwire.core.numbers import LongNumber
from toolwire.core.values import MAX_EXACT_FLOAT, Json, JsonObject, canonical, decode, encode
from toolwire.schema import budget
from toolwire.schema.shape import ABSENT, Shape, Variant, type_of

_COMPLETED = (float, dict, list, LongNumber)


class InexactInteger(Exception):
    """A float stands for an integer, and is too large to say which."""

    def __init__(self) -> None:
        self.path: list[str | int] = []


class _Default(NamedTuple):
    name: str
    encoded: bytes
    """Decoded for each call, so that no tool can change the next one's."""


class Completer:
    """For one schema. It never changes a value in place, and returns the same object if nothing is to do."""

    def __init__(self, root: Shape, *, fill_defaults: bool) -> None:
        self._root = root
        self._fill_defaults = fill_defaults
        self._defaults: dict[Variant, list[_Default]] = {}

    def is_idle(self, arguments: JsonObject) -> bool:
        """The usual case, told without a walk: no container or whole float, and no default is due."""
        for value in arguments.values():
            if type(value) in _COMPLETED and (type(value) is not float or value.is_integer()):
                return False
        return self._root_defaults is not None and arguments.keys() >= self._root_defaults

    def complete(self, arguments: JsonObject) -> JsonObject:
        completed: JsonObject = self._value(arguments, self._root, {})
        return completed

    @cached_property
    def _root_defaults(self) -> set[str] | None:
        variants = self._root.variants
        if self._fill_defaults and any(variant.is_conditional for variant in variants):
            return None
        return {default.name for variant in variants for default in self._defaults_of(variant)}

    def _value(self, value: Json, shape: Shape, known: dict[tuple[int, Shape], Json]) -> Json:
        if not shape.pointers or (type(value) is float and not value.is_integer()):
            return value
        variants = shape.variants
        if len(variants) > 1:
            budget.remaining()
            kind = "integer" if type(value) is float else type_of(value)
            variants = [variant for variant in variants if kind in variant.types]
        if len(variants) > 1:
            variants = [variant for variant in variants if variant.accepts(value)]
        if type(value) is float:
            if not variants or any("number" in variant.types for variant in variants):
                return value
            # 2^53 itself may have been 2^53 + 1, unless the schema names it.
            is_named = all(variant.choices for variant in variants)
            if abs(value) > MAX_EXACT_FLOAT or (abs(value) == MAX_EXACT_FLOAT and not is_named):
                raise InexactInteger
            return int(value)
        if len(variants) == 1:
            return self._inside(value, variants[0], known)
        if (id(value), shape) not in known:
            # Where several alternatives fit, only what they agree on is certain.
            ways = [self._inside(value, variant, known) for variant in variants]
            known[id(value), shape] = ways[0] if len(set(map(canonical, ways))) == 1 else value
        return known[id(value), shape]

    def _inside(self, value: Json, variant: Variant, known: dict[tuple[int, Shape], Json]) -> Json:
        if variant.is_conditional and (conditional := variant.given(value)):
            return self._value(value, conditional, known)
        is_object = type(value) is dict
        shape_at: Callable[[Any], Shape] = variant.member if is_object else variant.item
        changes = {}
        for step, member in value.items() if is_object else enumerate(value):
            if type(member) in _COMPLETED:
                try:
                    completed = self._value(member, shape_at(step), known)
                except InexactInteger as error:
                    error.path.insert(0, step)
                    raise
                if completed is not member:
                    changes[step] = completed
        if not is_object:
            return [changes.get(index, item) for index, item in enumerate(value)] if changes else value
        for name, encoded in self._defaults_of(variant):
            if name not in value:
                changes[name] = decode(encoded)
        return value | changes if changes else value

    def _defaults_of(self, variant: Variant) -> list[_Default]:
        if variant not in self._defaults:
            self._defaults[variant] = [
                _Default(name, encode(_whole(default, shape)))
                for name, shape in (variant.properties.items() if self._fill_defaults else ())
                if (default := shape.annotation("default", ABSENT)) is not ABSENT and shape.accepts(default)
            ]
        return self._defaults[variant]


def _whole(default: Json, shape: Shape) -> Json:
    return int(default) if type(default) is float and "number" not in shape.types else default
