"""Each provider's format: the `tools` of a request, the calls in a reply, and the answers to them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from toolwire.core import messages
from toolwire.core.errors import ConfigError
from toolwire.core.values import JsonObject, decode
from toolwire.wire.tool_calls import ToolAnswer, ToolCall, holds_reference

Format: TypeAlias = Literal["openai", "openai-responses", "anthropic", "gemini"]

WHOLE_ENDINGS = {
    *("stop", "tool_calls", "function_call", "eos", "eos_token", "completed"),
    *("end_turn", "tool_use", "stop_sequence"),
}
"""In lower case. Providers keep adding reasons to stop, and any but these may leave half a call."""
_BY_LENGTH = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}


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
    def fields(definition: Definition, schema_field: str) -> JsonObject:
        return {
            "name": definition.name,
            "description": definition.description,
            schema_field: definition.schema,
        }

    def function(definition: Definition, states_strictness: bool) -> JsonObject:
        return fields(definition, "parameters") | (
            {"strict": definition.is_strict} if states_strictness else {}
        )

    match format:
        case "openai":
            return [
                {"type": "function", "function": function(definition, strict)} for definition in definitions
            ]
        case "openai-responses":  # there, a tool is strict unless it says otherwise
            return [{"type": "function", **function(definition, True)} for definition in definitions]
        case "anthropic":
            return [fields(definition, "input_schema") for definition in definitions]
        case "gemini":
            declarations = [fields(definition, "parametersJsonSchema") for definition in definitions]
            return [{"functionDeclarations": declarations}] if declarations else []


class Requested(NamedTuple):
    format: Format
    calls: list[ToolCall]
    cut_off: str = ""
    """What ended the reply early, if anything did. Its calls may then lack arguments, or be only some."""


_NOTHING = Requested("openai", [])


def read_reply(reply: object) -> Requested:
    """Takes SDK objects and plain JSON alike, whole or in part, and tells the provider by the shape."""
    if isinstance(reply, list | tuple):
        return _read_items(reply)
    if (choices := _field(reply, "choices", "candidates")) is not None:
        return read_reply(choices[0] if isinstance(choices, list) and choices else choices)
    inner = _field(reply, "message", "tool_calls", "output", "parts", "content")
    ending = _field(reply, "finish_reason", "finishReason", "stop_reason", "status")
    if _field(reply, "delta") is not None:
        raise ConfigError("This is one chunk of a stream. Pass the whole reply, once it has arrived.")
    if inner is not None and not isinstance(inner, str):
        return _ended(read_reply(inner), _field(_field(reply, "incomplete_details"), "reason"), ending)
    if (
        _field(reply, "role", "finish_reason", "finishReason", "prompt_feedback", "promptFeedback")
        is not None
    ):
        return _NOTHING
    raise ConfigError(
        f"This {type(reply).__name__} is no reply of a model. Pass a chat completion, a Responses response, "
        "an Anthropic message or a Gemini response, or the message or list of parts inside one."
    )


def _read_items(items: Sequence[object]) -> Requested:
    found = [(item, *call) for item in items if (call := _read_item(item))]
    if not found and any(_field(item, "tool_calls", "parts", "message", "choices") for item in items):
        raise ConfigError("This is a list of messages. Pass the one reply whose calls are to run.")
    if not found:
        return _NOTHING
    requested = Requested(found[0][1], [call for _, _, call in found])
    return _ended(requested, *(_field(item, "status") for item, _, _ in found))


def _read_item(item: object) -> tuple[Format, ToolCall] | None:
    """`None` for text, reasoning and the provider's built-in tools."""
    if (function := _field(item, "function")) is not None:
        return "openai", _call(_field(item, "id"), function, "arguments")
    if (function := _field(item, "function_call", "functionCall")) is not None:
        return "gemini", _call(_field(function, "id"), function, "args")
    if _field(item, "type") == "function_call":
        return "openai-responses", _call(_field(item, "call_id"), item, "arguments")
    if _field(item, "type") == "tool_use":
        return "anthropic", _call(_field(item, "id"), item, "input")
    return None


def _call(id: object, function: object, arguments_field: str) -> ToolCall:
    arguments = _field(function, arguments_field)
    is_blank = arguments is None or (isinstance(arguments, str) and not arguments.strip())
    return ToolCall(str(id or ""), str(_field(function, "name") or ""), {} if is_blank else arguments)


def _ended(requested: Requested, *endings: object) -> Requested:
    reasons = [str(getattr(ending, "name", ending)) for ending in endings if ending]  # Gemini's are enums
    if any(reason.lower() in _BY_LENGTH for reason in reasons):
        return requested._replace(cut_off=messages.text("wire.cut_off_by_length"))
    if cause := next((reason for reason in reasons if reason.lower() not in WHOLE_ENDINGS), None):
        return requested._replace(cut_off=messages.text("wire.cut_off_by_provider", cause=cause))
    return requested


def _field(holder: object, *names: str) -> Any:
    """The first that is set, as a key or as an attribute."""
    values = (
        holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)


def write_answers(format: Format, answers: Sequence[ToolAnswer]) -> list[JsonObject]:
    """The messages to append after the reply. Ids go back as they came, also if empty or repeated."""
    if not answers:
        return []
    match format:
        case "openai":
            return [
                {"role": "tool", "tool_call_id": answer.call.id, "content": answer.text} for answer in answers
            ]
        case "openai-responses":
            return [
                {"type": "function_call_output", "call_id": answer.call.id, "output": answer.text}
                for answer in answers
            ]
        case "anthropic":
            return [{"role": "user", "content": [_tool_result(answer) for answer in answers]}]
        case "gemini":
            return [{"role": "user", "parts": [_function_response(answer) for answer in answers]}]


def _tool_result(answer: ToolAnswer) -> JsonObject:
    block = {"type": "tool_result", "tool_use_id": answer.call.id, "content": answer.text}
    return {**block, "is_error": True} if answer.is_error else block


def _function_response(answer: ToolAnswer) -> JsonObject:
    response: JsonObject = {"error" if answer.is_error else "output": answer.text}
    if not holds_reference(answer.text):
        with suppress(ValueError):  # shortened, or with text beside the data
            told = decode(answer.text)
            response = told if answer.is_error else {"output": told}
    id = {"id": answer.call.id} if answer.call.id else {}
    return {"functionResponse": {**id, "name": answer.call.name, "response": response}}
