"""Python type hints as JSON Schema, and values to and from them, by way of pydantic."""

import contextvars
import functools
import operator
import re
import sys
import types
import typing
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, SchemaValidator, core_schema

from toolwire.core import messages
from toolwire.core.numbers import LongNumber, holds_long_number
from toolwire.core.values import Json, JsonObject, encode
from toolwire.schema.formats import FORMATS
from toolwire.schema.problems import describe_format
from toolwire.service.returned import write_result
from toolwire.service.type_tree import TypeNode, TypeTree

Mode = Literal["validation", "serialization"]

_FORMAT_OF = {"date": "date", "time": "time", "datetime": "date-time", "timedelta": "duration"}
# While a value is converted: how each of its floats was written, or `None` where two spellings share a float.
_spellings: contextvars.ContextVar[dict[float, str | None]] = contextvars.ContextVar("spellings")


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
            self.adapter = _adapter(_portable(annotation))
        self.schema = self.adapter.json_schema(mode=mode, schema_generator=_Generator)
        guarded = _guarded(self.adapter.core_schema, in_union=False)
        is_same = guarded == self.adapter.core_schema
        validator = self.adapter.validator if is_same else SchemaValidator(guarded, _use_prebuilt=False)
        self._validate_json = validator.validate_json

    def convert(self, value: Json) -> Any:
        """A valid value as this type. It passes as JSON, so that strict models take dates and tuples too."""
        if self._exact_validator is None or not holds_long_number(value):
            return self._validate_json(encode(value))
        token = _spellings.set(_spellings_in(value))
        try:
            return self._exact_validator.validate_json(encode(value))
        finally:
            _spellings.reset(token)

    def dump(self, value: object) -> Json:
        """A result as JSON, without the fields that this type does not have. Raises `ValueError`."""
        return write_result(value, self._declared)

    @functools.cached_property
    def _declared(self) -> TypeNode:
        return TypeTree(self.adapter.core_schema).root

    @functools.cached_property
    def _exact_validator(self) -> SchemaValidator | None:
        """pydantic reads every JSON fraction as a float, even for a `Decimal`. `None` if this type has none."""
        guarded = _guarded(self.adapter.core_schema, in_union=False)
        exact = _with_exact_decimals(guarded)
        return None if exact == guarded else SchemaValidator(exact, _use_prebuilt=False)


def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    try:
        return pydantic.TypeAdapter(annotation)
    except SchemaError:  # its own engine knows no look-around
        try:
            return pydantic.TypeAdapter(annotation, config={"regex_engine": "python-re"})
        except (SchemaError, re.error) as error:
            raise TypeError(" ".join(str(error).split())) from error


def _guarded(node: Any, *, in_union: bool) -> Any:
    """A core schema whose unions choose as the JSON Schema does. pydantic would read "0" as a date in 1970."""
    if type(node) in (list, tuple):
        return type(node)(_guarded(child, in_union=in_union) for child in node)
    if type(node) is not dict:
        return node
    kind = node.get("type")
    if in_union and isinstance(kind, str) and kind in _FORMAT_OF:
        convert = SchemaValidator({**node, "strict": False}).validate_python
        return core_schema.no_info_plain_validator_function(
            functools.partial(_if_spelled, _FORMAT_OF[kind], convert)
        )
    in_union |= kind == "union"
    inner = {key: _guarded(value, in_union=in_union) for key, value in node.items()}
    # A default is data, not a schema.
    return node | {"schema": inner["schema"]} if kind == "default" else inner


def _if_spelled(format_name: str, convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, int | float) or (isinstance(value, str) and not FORMATS[format_name](value)):
        raise ValueError(messages.text("function.wrong_format", expected=describe_format(format_name)))
    return convert(value)


def _with_exact_decimals(node: Any) -> Any:
    if type(node) in (list, tuple):
        return type(node)(map(_with_exact_decimals, node))
    if type(node) is not dict:
        return node
    if _is_decimal(node):
        return core_schema.no_info_before_validator_function(_as_written, _lax(node), ref=node.get("ref"))
    if node.get("type") == "default":
        return node | {"schema": _with_exact_decimals(node["schema"])}
    return {key: _with_exact_decimals(value) for key, value in node.items()}


def _is_decimal(node: JsonObject) -> bool:
    """With the validators around it, which must see all the digits too."""
    if node.get("type") in ("function-before", "function-wrap", "function-after", "nullable"):
        return _is_decimal(node["schema"])
    return node.get("type") == "decimal"


def _lax(node: JsonObject) -> Any:
    """Behind a function a value is Python's, and a strict `Decimal` would refuse the text that JSON may give."""
    unnamed = {key: value for key, value in node.items() if key != "ref"}
    return unnamed | ({"strict": False} if node["type"] == "decimal" else {"schema": _lax(node["schema"])})


def _spellings_in(value: Json) -> dict[float, str | None]:
    spellings: dict[float, str | None] = {}
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, float):
            text = value.text if isinstance(value, LongNumber) else repr(value)
            spellings[value] = text if spellings.get(value, text) == text else None
    return spellings


def _as_written(value: Any) -> Any:
    if type(value) is not float or value not in (spellings := _spellings.get()):
        return value
    if (text := spellings[value]) is None:
        raise ValueError(messages.text("function.ambiguous_digits"))
    return Decimal(text)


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
