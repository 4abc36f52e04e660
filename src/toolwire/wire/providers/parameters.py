"""One tool's parameters on their way to a model, and its arguments on their way back."""

from contextlib import suppress
from functools import cached_property

from toolwire.core.errors import ConfigError
from toolwire.core.limits import Limits
from toolwire.core.numbers import StandIns
from toolwire.core.tool import Tool, ToolInfo
from toolwire.core.values import Json, JsonObject, TooLarge, check_depth, to_text
from toolwire.schema import budget
from toolwire.schema.repair.text import Unreadable, read_leniently
from toolwire.schema.shape import Shape, Variant, type_of
from toolwire.wire.providers.portable import portable
from toolwire.wire.providers.sanitize import Keys, sanitize
from toolwire.wire.providers.strict import strict_schema

_MAX_DEPTH = Limits().nesting


class Parameters:
    def __init__(self, tool: ToolInfo) -> None:
        self.tool = tool
        self._graph = sanitize(tool.input_schema)
        self.keys = Keys(self._graph)

    @cached_property
    def schema(self) -> JsonObject:
        return portable(self._graph, self.keys)

    @cached_property
    def strict_schema(self) -> JsonObject | None:
        if isinstance(self.tool, Tool) and not self.tool.null_is_absent:
            return None
        return strict_schema(self.schema)

    def restore(self, sent: str | JsonObject, *, strict: bool) -> str | JsonObject:
        """What needs no change, or cannot be read, goes on as it came: the service repairs or refuses it."""
        may_pad = strict and (not isinstance(sent, str) or "null" in sent) and self.strict_schema is not None
        if not self.keys.aliases and not may_pad:
            return sent
        try:
            with budget.bounded():
                value = _read(sent) if isinstance(sent, str) else sent
                check_depth((value,), _MAX_DEPTH)
                restored = self._original(value, [self._graph.root]) if self.keys.aliases else value
                restored = _Padding().remove(restored, self._graph.root) if may_pad else restored
        except (Unreadable, TooLarge, ConfigError, budget.Exhausted):
            return sent
        if restored == value:
            return sent
        return restored if isinstance(restored, dict) else to_text(restored)

    def _original(self, value: Json, shapes: list[Shape]) -> Json:
        """`shapes` are all that may stand here. They tell an object that was sent as text from text."""
        variants = [variant for shape in shapes for variant in shape.variants]
        if isinstance(value, dict):
            restored = {}
            for sent, member in value.items():
                key = self.keys.original(sent)
                if key != sent and key in value and value[key] != member:
                    key = sent  # given twice: neither value is dropped
                restored[key] = self._original(member, list({variant.member(key) for variant in variants}))
            return restored
        if isinstance(value, list):
            items = list({shape for variant in variants for shape in variant.items})
            return [self._original(item, items) for item in value]
        is_misplaced = (
            isinstance(value, str) and shapes and not any("string" in variant.types for variant in variants)
        )
        if is_misplaced and any(alias in value for alias in self.keys.originals):
            with suppress(Unreadable):
                return self._original(_read(value), shapes)
        return value


def _read(text: str) -> Json:
    return read_leniently(text, _MAX_DEPTH, prose_may_follow=True)[0]


class _Padding:
    """The nulls with which strict mode fills the place of what a model leaves out."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, Shape], Json] = {}  # or nested unions would multiply the work

    def remove(self, value: Json, shape: Shape) -> Json:
        if not isinstance(value, dict | list):
            return value
        if (id(value), shape) not in self._known:
            variants = [variant for variant in shape.variants if type_of(value) in variant.types]
            if isinstance(value, dict):  # the model wrote exactly the keys of the alternative that it chose
                variants.sort(key=lambda variant: len(value.keys() ^ variant.properties.keys()))
            readings = [(variant, self._reading(value, variant, shape)) for variant in variants]
            if len(readings) > 1:
                readings.sort(key=lambda reading: not reading[0].accepts(StandIns().rounded(reading[1])))
            self._known[id(value), shape] = readings[0][1] if readings else value
        return self._known[id(value), shape]

    def _reading(self, value: Json, variant: Variant, shape: Shape) -> Json:
        if isinstance(value, list):
            return [self.remove(item, variant.item(index)) for index, item in enumerate(value)]

        def is_padding(key: str) -> bool:
            if key in variant.properties:
                return key not in variant.required and not variant.properties[key].accepts(None)
            return any(key in other.properties for other in shape.variants)  # a merged root has them all

        return {
            key: self.remove(member, variant.member(key))
            for key, member in value.items()
            if member is not None or not is_padding(key)
        }
