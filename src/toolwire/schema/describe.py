"""What a schema asks for, in words that a model can act on."""

from toolwire.core.values import Json, shorten, to_text
from toolwire.schema.formats import EXAMPLES
from toolwire.schema.shape import ALL_TYPES, Shape, Variant

_MAX_CHOICES = 20
_NUMBER_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
}
_KINDS = {
    "string": (
        "a string",
        {
            "minLength": "at least {} characters",
            "maxLength": "at most {} characters",
            "pattern": "matching {}",
        },
    ),
    "number": ("a number", _NUMBER_BOUNDS),
    "integer": ("an integer", _NUMBER_BOUNDS),
    "boolean": ("true or false", {}),
    "array": (
        "an array",
        {
            "minItems": "at least {} items",
            "maxItems": "at most {} items",
            "uniqueItems": "no item twice",
            "contains": "with an item that fits {}",
        },
    ),
    "object": (
        "an object",
        {
            "minProperties": "at least {} fields",
            "maxProperties": "at most {} fields",
            "propertyNames": "with names that fit {}",
        },
    ),
    "null": ("null", {}),
}


def describe(shape: Shape) -> str:
    options = dict.fromkeys(option for variant in shape.variants for option in _options(variant))
    return " or ".join(list(options)[:_MAX_CHOICES]) or "a value that fits the schema"


def preview(value: Json) -> str:
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return f"an array of {len(value)}"
    return shorten(to_text(value[:80] if isinstance(value, str) else value), 60)


def _options(variant: Variant) -> list[str]:
    if (choices := variant.choices) is not None:
        shown = ", ".join(shorten(to_text(choice), 60) for choice in choices[:_MAX_CHOICES])
        more = f" and {len(choices) - _MAX_CHOICES} more" if len(choices) > _MAX_CHOICES else ""
        return [shown if len(choices) == 1 else f"one of {shown}{more}"]
    types = variant.types - {"integer"} if "number" in variant.types else variant.types
    options = [_with_bounds(variant, name) for name in _KINDS if name in types]
    if variant.types == ALL_TYPES:
        options = [option for option in options if "(" in option] or ["a value"]
    if (excluded := variant.get("not")) is not None:
        options[-1] += f" that does not fit {shorten(to_text(excluded), 120)}"
    return options


def _with_bounds(variant: Variant, type_name: str) -> str:
    noun, bounds = _KINDS[type_name]
    if type_name == "string" and (format_name := variant.get("format")):
        noun = EXAMPLES.get(format_name, f"a string in the format {format_name}")
    stated = [
        wording.format(shorten(value if isinstance(value, str) else to_text(value), 120))
        for node in variant.nodes
        for keyword, wording in bounds.items()
        if (value := node.get(keyword, False)) is not False
    ]
    return f"{noun} ({', '.join(stated)})" if stated else noun
