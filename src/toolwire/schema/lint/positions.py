"""The places in a tool's arguments, at any depth."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from toolwire.core.tool import ToolInfo
from toolwire.schema.shape import Graph, Shape, Variant

ABSENT = object()


@dataclass
class Position:
    """A place in the arguments. Only a declared field has a `name` and an `owner`."""

    location: str
    shape: Shape
    name: str = ""
    owner: Variant | None = None
    inherited_description: str = ""

    @cached_property
    def variants(self) -> list[Variant]:
        return [variant for variant in self.shape.variants if variant.types != {"null"}]

    @cached_property
    def description(self) -> str:
        found = (variant.get("description") for variant in self.shape.variants)
        return next(filter(None, found), self.inherited_description).strip()

    @property
    def optional(self) -> bool:
        return self.owner is not None and self.name not in self.owner.required

    @property
    def lacks_default(self) -> bool:
        filled = self.shape.annotation("x-from-context") is True
        return self.optional and not filled and self.shape.annotation("default", ABSENT) is ABSENT

    def children(self) -> Iterator["Position"]:
        for variant in self.variants:
            if "object" in variant.types:
                for name, shape in variant.properties.items():
                    yield Position(f"{self.location}.{name}", shape, name, variant)
                if variant.get("additionalProperties") not in (None, True, False, {}):
                    yield Position(f"{self.location}.*", variant.member(""))
            if variant.types - {"null"} == {"array"}:
                fixed = len(variant.get("prefixItems", ()))
                for index in range(fixed):
                    yield Position(f"{self.location}[{index}]", variant.item(index))
                if variant.get("maxItems") != fixed:
                    rest = variant.item(fixed)
                    yield Position(f"{self.location}[]", rest, inherited_description=self.description)


def positions_of(tool: ToolInfo) -> Iterator[Position]:
    """Breadth first, so that a shared or recursive definition is met once, at its shortest path."""
    waiting = deque([Position("input", Graph(tool.input_schema).root)])
    seen: set[Shape] = set()
    while waiting:
        position = waiting.popleft()
        if position.shape not in seen or not position.shape.pointers:
            seen.add(position.shape)
            yield position
            waiting.extend(position.children())
