"""A function's signature as a tool's schemas, and as the conversions between JSON and its types."""

import contextlib
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import docstring_parser.google
import msgspec

from toolwire.core import messages
from toolwire.core.context import Context
from toolwire.core.errors import ConfigError, failure
from toolwire.core.numbers import holds_long_number
from toolwire.core.result import Problem, Reply, Result
from toolwire.core.values import (
    Json,
    JsonObject,
    NotJson,
    decode,
    encode,
    require_finite,
    show_path,
    to_plain,
)
from toolwire.schema.problems import MAX_PROBLEMS, summarise
from toolwire.schema.secrets import without_secret_defaults
from toolwire.service.other_frameworks import declared_data, from_sdk, refuse_injected

if TYPE_CHECKING:
    from toolwire.service.hints import Hint, Mode

_EMPTY: Any = inspect.Parameter.empty
_FULL_WIDTH_COLON = re.compile(r"^(\s*[A-Za-z_][A-Za-z0-9_]*)：", re.MULTILINE)
_OTHER_STYLE = re.compile(r"^\s*([:@]|--|\.\.)", re.MULTILINE)
_GOOGLE_STYLE = docstring_parser.google.GoogleParser()
# These need no conversion once validated, and a service that uses only them never imports pydantic.
_PLAIN: dict[Any, JsonObject] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    dict: {"type": "object"},
    list: {"type": "array"},
    type(None): {"type": "null"},
    Any: {},
}


@dataclass(slots=True)
class _Parameter:
    name: str
    key: str
    """Its name in the schema: an alias, if it has one."""
    schema: JsonObject
    hint: "Hint | None" = None
    convert: Callable[[Json], Any] | None = None
    make_default: Callable[[], Any] | None = None
    """For a default that Python will not supply, because it was given through `Field`."""


class Signature:
    """Reads a function once, at registration, so that a mistake in it is reported there."""

    def __init__(self, function: Callable[..., Any]) -> None:
        described = _described(function)
        self.description, notes = _read_docstring(described)
        self.context_names: list[str] = []
        self.positional: list[inspect.Parameter] = []
        self._parameters: list[_Parameter] = []
        hints = _type_hints(described)
        properties: JsonObject = {}
        required = []
        for declared in _open_parameters(function):
            name = declared.name
            if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
                raise ConfigError(f"*{name} has no schema; name each parameter, or use Tool(input_schema=…)")
            if declared.kind is declared.POSITIONAL_ONLY:
                self.positional.append(declared)
            if _is_context(hints.get(name)):
                self.context_names.append(name)
                continue
            refuse_injected(name, hints.get(name), declared.default)
            parameter, extras = _read_parameter(name, hints.get(name, Any), declared.default)
            self._parameters.append(parameter)
            properties[parameter.key] = {"description": notes[name], **extras} if notes.get(name) else extras
            if parameter.make_default is None and (declared.default is _EMPTY or _is_field(declared.default)):
                required.append(parameter.key)
        definitions = self._share_definitions()
        for parameter in self._parameters:
            # The type's keywords come first, and its own description wins over the docstring's.
            properties[parameter.key] = parameter.schema | properties[parameter.key] | parameter.schema
        self.input_schema: JsonObject = {"type": "object", "properties": properties}
        self.input_schema |= {"required": required} if required else {}
        self.input_schema |= {"additionalProperties": False} | ({"$defs": definitions} if definitions else {})
        self.input_schema = without_secret_defaults(self.input_schema)
        self._converted = [entry for entry in self._parameters if entry.convert or entry.make_default]
        self._aliased = [entry for entry in self._parameters if entry.key != entry.name]
        returns, is_whole = declared_data(hints.get("return", Any))
        schema, self._returns = _compile("the result", Any if returns is Reply else returns, "serialization")
        self.output_schema = schema if is_whole else {}
        self.type_schemas = [self.output_schema, *(entry.schema for entry in self._parameters)]

    def keywords(self, arguments: JsonObject, ctx: Context) -> dict[str, Any]:
        """Valid arguments as the types that the function declared. Raises `Failure` if one objects."""
        keywords = dict(arguments)
        problems: list[Problem] = []
        for parameter in self._converted:
            if parameter.key not in arguments:
                if parameter.make_default:
                    keywords[parameter.key] = parameter.make_default()
            elif parameter.convert:
                try:
                    keywords[parameter.key] = parameter.convert(arguments[parameter.key])
                except (ValueError, OverflowError) as error:
                    problems += _objections(parameter.key, error)
        if problems:
            problems = problems[:MAX_PROBLEMS]
            message = messages.text("function.invalid_arguments", problems=summarise(problems))
            raise failure("invalid_arguments", message, field=problems[0].field, problems=problems)
        if self._aliased:
            keywords.update(
                {entry.name: keywords.pop(entry.key) for entry in self._aliased if entry.key in keywords}
            )
        for name in self.context_names:
            keywords[name] = ctx
        return keywords

    def dump(self, returned: Any) -> Any:
        """The returned value as its declared type writes it. A wrong one is left for validation to find.

        Raises `NotJson`, or `ToolError` for another framework's failure.
        """
        try:
            value = from_sdk(returned, as_list=self.output_schema.get("type") == "array")
            # Of a hint such as `User | ToolResult`, the part that is left says nothing of a `ToolResult`.
            is_converted = value is not returned and not isinstance(returned, Reply)
            if self._returns is None or (is_converted and not self.output_schema):
                return value
            if not isinstance(value, (Reply, Result)):
                return self._returns.dump(value)
            if isinstance(value, Result) and not value.success:
                return value
            return msgspec.structs.replace(value, data=self._returns.dump(value.data))
        except RecursionError:
            raise NotJson(messages.text("function.too_deep")) from None
        except ValueError as error:
            raise NotJson(str(error)) from error

    def _share_definitions(self) -> JsonObject:
        sharing = [entry for entry in self._parameters if "$defs" in entry.schema]
        if not sharing:
            return {}
        from toolwire.service.hints import joint_schemas

        schemas, definitions = joint_schemas([entry.hint for entry in sharing if entry.hint])
        for parameter, schema in zip(sharing, schemas, strict=True):
            parameter.schema = schema
        return definitions


def _partial_in(function: Any) -> "functools.partial[Any] | None":
    """The partial that a callable is, or that its decorators or its class's `__call__` stand for."""
    inner = inspect.unwrap(function, stop=lambda found: isinstance(found, functools.partial))
    if not isinstance(inner, functools.partial) and not inspect.isroutine(inner):
        inner = inner.__call__
    return inner if isinstance(inner, functools.partial) else None


def _described(function: Any) -> Any:
    """The object that holds the docstring and the hints of a callable."""
    while partial := _partial_in(function):
        function = partial.func
    return function if inspect.isroutine(function) else function.__call__


def _open_parameters(function: Any) -> list[inspect.Parameter]:
    """Those that no partial binds. `inspect` shows a bound keyword as a default, which a caller could replace."""
    if (partial := _partial_in(function)) is None:
        return list(inspect.signature(function).parameters.values())
    parameters = _open_parameters(partial.func)
    positional = [found for found in parameters if found.kind <= found.POSITIONAL_OR_KEYWORD]
    bound = {found.name for found in positional[: len(partial.args)]} | partial.keywords.keys()
    return [found for found in parameters if found.name not in bound]


def _type_hints(function: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise ConfigError(f"a type hint cannot be read ({error}); define that type at module level") from None


def _read_docstring(function: Any) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(function) or ""
    if "\n" not in text:
        return text, {}
    # Chinese input methods type a full-width colon after a heading or a parameter's name.
    parsed = _parse_docstring(_FULL_WIDTH_COLON.sub(r"\1: ", text).replace(": \n", ":\n"))
    notes = {param.arg_name: " ".join((param.description or "").split()) for param in parsed.params}
    return (parsed.description or "").strip(), notes


def _parse_docstring(text: str) -> docstring_parser.Docstring:
    if not _OTHER_STYLE.search(text):  # trying each style takes four times as long
        with contextlib.suppress(docstring_parser.ParseError):
            return _GOOGLE_STYLE.parse(text)
    return docstring_parser.parse(text)


def _is_context(annotation: Any) -> bool:
    if typing.get_origin(annotation) in (types.UnionType, typing.Union, Annotated):
        return any(map(_is_context, typing.get_args(annotation)))
    return (typing.get_origin(annotation) or annotation) is Context


def _is_field(value: Any) -> bool:
    return "pydantic.fields" in sys.modules and isinstance(value, sys.modules["pydantic.fields"].FieldInfo)


def _compile(subject: str, annotation: Any, mode: "Mode") -> tuple[JsonObject, "Hint | None"]:
    if isinstance(annotation, type) and annotation in _PLAIN:
        return _PLAIN[annotation], None
    from toolwire.service.hints import compile_hint

    try:
        hint = compile_hint(annotation, mode)
    except (TypeError, RuntimeError, NameError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ConfigError(f"the type of {subject} has no JSON Schema: {cause}") from error
    return hint.schema, hint


def _read_parameter(name: str, annotation: Any, default: Any) -> tuple[_Parameter, JsonObject]:
    """The parameter, and what its default adds to the schema of its type."""
    if _is_field(default):
        annotation, default = Annotated[annotation, default], _EMPTY
    schema, hint = _compile(f"parameter {name!r}", annotation, "validation")
    parameter = _Parameter(name, name, schema, hint)
    if hint is not None:
        parameter.convert = hint.convert
    elif annotation in (int, float):
        parameter.convert = annotation
    elif annotation in (dict, list, Any):
        parameter.convert = _with_plain_floats
    for field in filter(_is_field, getattr(annotation, "__metadata__", ())):
        parameter.key = field.alias or parameter.key
        if not field.is_required():
            parameter.make_default = functools.partial(field.get_default, call_default_factory=True)
    if default is _EMPTY or schema.get("writeOnly"):
        return parameter, {}
    try:
        require_finite(default)
        dumped = hint.adapter.dump_python(default, mode="json", warnings=False) if hint else default
        return parameter, {"default": to_plain(dumped, max_bytes=65536, max_depth=32)}
    except ValueError:  # a sentinel or NaN: Python still applies it
        return parameter, {}


def _with_plain_floats(value: Json) -> Json:
    return decode(encode(value)) if holds_long_number(value) else value


def _objections(key: str, error: Exception) -> list[Problem]:
    """What a type's own validators said. The value is left out: it may be a secret."""
    if not hasattr(error, "errors"):
        return [Problem(key, messages.text("function.out_of_range"))]
    return [Problem(show_path((key, *found["loc"])), found["msg"]) for found in error.errors()]
