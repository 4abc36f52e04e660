"""Taking long numbers through the checks of one call without losing their digits."""

from toolwire.core.numbers import LongNumber
from toolwire.core.values import FieldPath, Json, JsonObject, holds_long_number
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import Graph, Shape


class NotAnInteger(Exception):
    """A number passed for an integer only because its float has no fraction."""

    def __init__(self, path: FieldPath) -> None:
        self.path = path


class Digits:
    """The validator takes only plain floats, so a float stands in for each long number during the checks.

    Repair and completion move floats but never copy them, so a stand-in is known again by its identity.
    """

    def __init__(self) -> None:
        # Each entry holds its stand-in, so that no id is used again.
        self._originals: dict[int, tuple[float, LongNumber]] = {}

    def __bool__(self) -> bool:
        return bool(self._originals)

    def rounded(self, value: Json) -> Json:
        """`value` with stand-ins. The same object if it needs none."""
        return self._rounded(value) if holds_long_number(value) else value

    def restored(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.restored(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.restored(item) for item in value]
        return self._originals[id(value)][1] if id(value) in self._originals else value

    def require_no_integer(self, checked: Json, completed: Json, path: FieldPath = ()) -> None:
        """Raises `NotAnInteger` if completion made an integer of a stand-in."""
        if checked is completed:
            return
        if id(checked) in self._originals:
            raise NotAnInteger(path)
        if isinstance(checked, dict | list):
            for step, member in checked.items() if isinstance(checked, dict) else enumerate(checked):
                self.require_no_integer(member, completed[step], (*path, step))

    def _rounded(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._rounded(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._rounded(item) for item in value]
        if isinstance(value, LongNumber):
            stand_in = float(value)
            self._originals[id(stand_in)] = stand_in, value
            return stand_in
        return value


def with_digits_as_text(arguments: JsonObject, schema: JsonObject) -> JsonObject:
    """For a transport that would round: a long number becomes a string where the schema names both types."""
    if not holds_long_number(arguments):
        return arguments
    converted: JsonObject = _as_text(arguments, [Graph(normalise(schema)).root])
    return converted


def _as_text(value: Json, shapes: list[Shape]) -> Json:
    variants = [variant for shape in dict.fromkeys(shapes) for variant in shape.variants]
    if isinstance(value, dict):
        return {key: _as_text(value[key], [variant.member(key) for variant in variants]) for key in value}
    if isinstance(value, list):
        return [
            _as_text(item, [variant.item(index) for variant in variants]) for index, item in enumerate(value)
        ]
    if not isinstance(value, LongNumber):
        return value
    takes_text = any(variant.get("type") and variant.accepts(value.text) for variant in variants)
    return value.text if takes_text else float(value)
