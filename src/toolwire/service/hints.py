"""Python type hints as JSON Schema, and values to and from them, by way of pydantic."""

import functools
import operator
import sys
import types
import typing
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema

from toolwire.core.values import JsonObject

Mode = Literal["validation", "serialization"]


class _Generator(GenerateJsonSchema):
    """Leaves out titles, which only cost tokens, and closes objects, whose extra keys pydantic would drop."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonObject:
        return self._closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> JsonObject:
        return self._closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonObject:
        return self._closed(super().typed_dict_schema(schema))

    def _closed(self, schema: JsonObject) -> JsonObject:
        schema.pop("title", None)
        if self.mode == "validation" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
        return schema


class Hint:
    """One type hint, compiled."""

    def __init__(self, annotation: Any, mode: Mode) -> None:
        with warnings.catch_warnings():
            # A parameter's alias and default are applied by its function, not by this adapter.
            warnings.simplefilter("ignore", pydantic.warnings.UnsupportedFieldAttributeWarning)
            self.adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(_portable(annotation))
        self.schema = self.adapter.json_schema(mode=mode, schema_generator=_Generator)


def compile_hint(annotation: Any, mode: Mode) -> Hint:
    try:
        hash(annotation)
    except TypeError:
        return Hint(annotation, mode)
    return _remembered(annotation, repr(annotation), mode)


@functools.lru_cache(maxsize=1024)
def _remembered(annotation: Any, spelling: str, mode: Mode) -> Hint:
    """`spelling` keeps apart hints that are equal but ordered differently, such as two `Literal`s."""
    return Hint(annotation, mode)


def joint_schemas(hints: Sequence[Hint]) -> tuple[list[JsonObject], JsonObject]:
    """The schemas of input hints over one set of definitions, in which no two types share a name."""
    schemas, shared = pydantic.TypeAdapter.json_schemas(
        [(index, "validation", hint.adapter) for index, hint in enumerate(hints)], schema_generator=_Generator
    )
    return [schemas[index, "validation"] for index in range(len(hints))], shared.get("$defs", {})


_twins: dict[type, type] = {}


def _portable(annotation: Any) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so each is replaced by its backported twin."""
    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        if annotation not in _twins:
            twin = _twins[annotation] = typing_extensions.TypedDict(annotation.__name__, {})  # type: ignore[operator]
            fields = typing.get_type_hints(annotation, include_extras=True)
            twin.__annotations__ = {name: _portable(hint) for name, hint in fields.items()}
            twin.__doc__ = annotation.__doc__
            twin.__required_keys__ = annotation.__required_keys__
            twin.__optional_keys__ = annotation.__optional_keys__
        return _twins[annotation]
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    replaced = tuple(map(_portable, arguments))
    if origin is None or all(map(operator.is_, replaced, arguments)):
        return annotation
    if origin in (types.UnionType, typing.Union):
        return functools.reduce(operator.or_, replaced)
    return origin[replaced] if len(replaced) > 1 or origin is Annotated else origin[replaced[0]]
