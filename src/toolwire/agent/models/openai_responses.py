"""OpenAI's Responses API: the conversation as its input items, and its stream of events as a `Turn`."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from toolwire.agent.model import Prompt, Text, Thinking, Turn
from toolwire.agent.models.endpoint import ErrorInStream, check_finish
from toolwire.agent.models.replay import Conversation, Step
from toolwire.core.values import Json, JsonObject, to_text
from toolwire.wire.tool_calls import ToolCall

_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?(?![\d.])")
_FIRST_TO_NEED_IT = (5, 6)


def needs_responses(name: str, fields: JsonObject) -> bool:
    """Whether chat completions are sure to refuse this model's tools, as they do while GPT-5.6 or later reasons."""
    version = _GPT.match(name)
    is_recent = version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_NEED_IT
    return is_recent and fields.get("reasoning_effort") != "none"


def write_request(name: str, conversation: Conversation, chat_fields: JsonObject) -> JsonObject:
    """The whole conversation goes with each request, so the provider need not store any of it."""
    fields = _translated(chat_fields)
    fields.setdefault("store", False)
    if not name.startswith("gpt-4"):  # these do not reason, and refuse to be asked for it
        fields["include"] = sorted({*fields.get("include", ()), "reasoning.encrypted_content"})
    request = {
        "model": name,
        "input": [item for part in conversation.parts for item in _items(part)],
        "extra_body": fields,
    }
    if conversation.system:
        request["instructions"] = conversation.system
    if conversation.definitions:
        request["tools"] = conversation.definitions
    else:
        fields.pop("parallel_tool_calls", None)
    return request


def _translated(chat_fields: JsonObject) -> JsonObject:
    """A user does not choose the API, so the fields of chat completions work here too."""
    fields = dict(chat_fields)
    for name in ("max_tokens", "max_completion_tokens"):
        if name in fields:
            fields["max_output_tokens"] = fields.pop(name)
    if form := fields.get("response_format"):
        fields["response_format"] = {"type": form.get("type"), **form.get("json_schema", {})}
    for name, group, member in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if name in fields:
            fields[group] = {member: fields.pop(name), **fields.get(group, {})}
    return fields


def _items(part: Prompt | Step) -> Iterator[JsonObject]:
    """A turn's own items keep their ids and order, since each reasoning item belongs to the one that follows it."""
    if isinstance(part, Prompt):
        yield {"role": "user", "content": part.text}
        return
    calls = (
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": to_text(call.arguments)}
        for call in part.calls
    )
    said = [{"role": "assistant", "content": part.text}] if part.text.strip() else []
    for item in part.native.get("items", said):
        if item.get("type") != "function_call":
            yield item
        elif call := next(calls, None):
            yield item | call
    yield from calls
    for answered in part.calls:
        yield {"type": "function_call_output", "call_id": answered.id, "output": answered.answer}


class _Response(msgspec.Struct):
    status: str | None = None
    output: list[JsonObject] | None = None
    incomplete_details: JsonObject | None = None
    error: Json = None


class _Event(msgspec.Struct):
    type: str = ""
    delta: Json = None
    item: JsonObject | None = None
    response: _Response | None = None


class ResponsesReply:
    def __init__(self) -> None:
        self._items: list[JsonObject] = []
        self._has_spoken = False
        self._finish: str | None = None

    def feed(self, raw: Json) -> list[Text | Thinking]:
        event = msgspec.convert(raw, _Event)
        match event.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta" if event.delta:
                self._has_spoken = True
                return [Text(str(event.delta))]
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if event.delta:
                return [Thinking(str(event.delta))]
            case "output_item.done" if event.item:
                self._items.append(event.item)
            case "completed" | "incomplete" | "failed" if event.response:
                self._end(event.response, event.type.removeprefix("response."))
            case "" if "output" in raw:  # a reply that was not streamed
                self._end(msgspec.convert(raw, _Response), "completed")
            case "error" | "":
                raise ErrorInStream(raw)
        return []

    def finish(self, conversation: Conversation) -> list[Text | Thinking | Turn]:
        check_finish(self._finish)
        asked = [item for item in self._items if item.get("type") == "function_call"]
        for item in asked:
            check_finish(item.get("status") or "completed")
        calls = [
            ToolCall(
                conversation.new_ids.unique(str(item.get("call_id") or "")),
                str(item.get("name") or ""),
                item.get("arguments") or "",
            )
            for item in asked
        ]
        text = _text_of(self._items)
        turn = Turn(text, calls, conversation.native(_to_send_back(self._items)))
        return [Text(text), turn] if text and not self._has_spoken else [turn]

    def _end(self, response: _Response, ending: str) -> None:
        if response.error:
            raise ErrorInStream(response.error)
        self._items = response.output or self._items
        self._finish = (response.incomplete_details or {}).get("reason") or response.status or ending


def _text_of(items: Sequence[JsonObject]) -> str:
    contents = [item.get("content") or [] for item in items if item.get("type") == "message"]
    parts = [part for content in msgspec.convert(contents, list[list[JsonObject]]) for part in content]
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)


def _to_send_back(items: Sequence[JsonObject]) -> JsonObject:
    """Reasoning that is only an id would be looked up in the provider's store, and so would the items after it."""
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return {}
    return {"items": [{key: value for key, value in item.items() if value is not None} for item in items]}
