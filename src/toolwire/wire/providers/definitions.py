"""A request's `tools`, in each provider's format."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

from toolwire.core.errors import ConfigError
from toolwire.core.values import JsonObject

Format: TypeAlias = Literal["openai", "openai-responses", "anthropic", "gemini"]


class Definition(NamedTuple):
    name: str
    description: str
    schema: JsonObject
    is_strict: bool


def check_format(format: str, strict: bool) -> None:
    if format not in get_args(Format):
        raise ConfigError(f"The format must be one of {', '.join(get_args(Format))}, not {format!r}.")
    if strict and not format.startswith("openai"):
        raise ConfigError(f"Strict mode is for the formats openai and openai-responses, not for {format}.")


def write_definitions(format: Format, definitions: Sequence[Definition], strict: bool) -> list[JsonObject]:
    def fields(one: Definition, schema_field: str) -> JsonObject:
        return {"name": one.name, "description": one.description, schema_field: one.schema}

    def function(one: Definition, states_strictness: bool) -> JsonObject:
        return fields(one, "parameters") | ({"strict": one.is_strict} if states_strictness else {})

    match format:
        case "openai":
            return [{"type": "function", "function": function(one, strict)} for one in definitions]
        case "openai-responses":  # there, a tool is strict unless it says otherwise
            return [{"type": "function", **function(one, True)} for one in definitions]
        case "anthropic":
            return [fields(one, "input_schema") for one in definitions]
        case "gemini":
            declarations = [fields(one, "parametersJsonSchema") for one in definitions]
            return [{"functionDeclarations": declarations}] if declarations else []
