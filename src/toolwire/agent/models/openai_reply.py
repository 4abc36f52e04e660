"""Chat completion chunks, put together into a turn."""

from collections.abc import Mapping

import msgspec

from toolwire.agent.model import ModelError, Text, Thinking, Turn
from toolwire.agent.models.endpoint import ErrorInStream, check_finish
from toolwire.agent.models.replay import Conversation, as_object
from toolwire.agent.models.tags import TagScanner
from toolwire.core.values import Json, JsonObject, decode, to_text
from toolwire.wire.tool_calls import ToolCall


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: Json = None


class _Fragment(msgspec.Struct):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Json = None


class _Part(msgspec.Struct):
    """Mistral's reasoning models send their content as a list of these."""

    text: str = ""
    thinking: "list[_Part]" = []


class _Delta(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[JsonObject] | None = None
    tool_calls: list[_Fragment] | None = None
    extra_content: Json = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Call(msgspec.Struct):
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: Json = None
    named_again: bool = False
    """Its name came again after its arguments were whole: a repeat, or the start of another call."""

    def is_whole(self) -> bool:
        if not self.arguments.rstrip().endswith("}"):
            return False
        try:
            decode(self.arguments)
        except ValueError:
            return False
        return True


class OpenAIReply:
    def __init__(self, schemas: Mapping[str, JsonObject]) -> None:
        self._names = schemas.keys()
        self._scanner = TagScanner(schemas)
        self._calls: list[_Call] = []
        self._echoed: JsonObject = {}
        self._finish: str | None = None

    def feed(self, chunk: Json) -> list[Text | Thinking]:
        chunk = msgspec.convert(chunk, JsonObject)
        if not chunk.get("choices"):
            if chunk.keys() & {"error", "message", "detail", "msg"} and "choices" not in chunk:
                raise ErrorInStream(chunk)
            return []
        choice = msgspec.convert(chunk["choices"][0], _Choice)
        delta = choice.delta or choice.message or _Delta()
        if choice.finish_reason:
            check_finish(choice.finish_reason)
            self._finish = choice.finish_reason
        for fragment in delta.tool_calls or ():
            self._add(fragment)
        if delta.extra_content is not None:
            self._echoed["extra_content"] = delta.extra_content
        for key in ("reasoning_content", "reasoning"):
            if (reasoning := getattr(delta, key)) is not None:
                self._echoed[key] = self._echoed.get(key, "") + reasoning
        details = delta.reasoning_details or []
        for detail in details:
            _add_detail(
                self._echoed.setdefault("reasoning_details", []), detail, is_piece=delta is choice.delta
            )
        detailed = "".join(str(detail.get("text") or detail.get("summary") or "") for detail in details)
        thought, text = delta.reasoning_content or delta.reasoning or detailed, delta.content
        if isinstance(text, list):
            thought = thought or "".join(inner.text for part in text for inner in part.thinking)
            text = "".join(part.text for part in text)
        pieces: list[Text | Thinking] = [Thinking(thought)] if thought else []
        return pieces + self._scanner.feed(text or delta.refusal or "")

    def finish(self, conversation: Conversation) -> list[Text | Thinking | Turn]:
        check_finish(self._finish)
        pieces = self._scanner.feed("", last=True)
        calls = [ToolCall(call.id, call.name, call.arguments) for call in self._calls]
        # A server that parses a block may also leave it in the text, and it must not run twice.
        parsed = [(call.name, as_object(call.arguments)) for call in calls]
        calls += [
            call for call in self._scanner.calls if (call.name, as_object(call.arguments)) not in parsed
        ]
        if not all(call.name for call in self._calls) or (self._finish == "tool_calls" and not calls):
            raise ModelError("The model made a tool call, but its server did not send the call whole.")
        details = self._echoed.get("reasoning_details", ())
        native = conversation.native(
            {"message": self._echoed, "extra_content": [call.extra_content for call in self._calls]},
            is_bound=any(str(detail.get("format")).startswith("anthropic") for detail in details),
        )
        calls = [msgspec.structs.replace(call, id=conversation.new_ids.unique(call.id)) for call in calls]
        return [*pieces, Turn(self._scanner.text, calls, native)]

    def _add(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        id, name, given = str(fragment.id or ""), function.name or "", function.arguments
        arguments = "" if given is None else given if isinstance(given, str) else to_text(given)
        if not (id or name or arguments or fragment.extra_content):
            return
        candidates = [call for call in self._calls if fragment.index in (None, call.index)]
        candidates = [call for call in candidates if id and call.id == id] or candidates
        call = candidates[-1] if candidates else None
        if call is None or self._starts_another(call, id, name, arguments):
            repeated = call.name if call and call.named_again else ""
            call = _Call(fragment.index, name=name or repeated)
            self._calls.append(call)
        elif name != call.name:
            call.name += name
        elif call.is_whole():
            call.named_again = True
        call.id = call.id or id
        if not (arguments == call.arguments and call.is_whole()):  # else it was sent again, as a summary
            call.arguments += arguments
        if fragment.extra_content is not None:
            call.extra_content = fragment.extra_content

    def _starts_another(self, call: _Call, id: str, name: str, arguments: str) -> bool:
        """Indices and ids may be missing or repeat, so the content has a say too."""
        if name and call.name:
            if id and call.id and id != call.id:
                return True
            if name != call.name:
                return bool(call.arguments) or not any(n.startswith(call.name + name) for n in self._names)
        is_summary = bool(id) and id == call.id and arguments == call.arguments
        is_named = bool(name) or call.named_again
        return is_named and not is_summary and arguments.lstrip().startswith("{") and call.is_whole()


def _add_detail(details: list[JsonObject], detail: JsonObject, *, is_piece: bool) -> None:
    """OpenRouter streams a block of reasoning in pieces, with its signature last, and takes it back only whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
    last = details[-1] if details else {}
    is_same_block = all(last.get(mark) == detail.get(mark) for mark in ("type", "index"))
    is_closed = (
        last.get("signature") and detail.get("signature") != last["signature"] and key and detail.get(key)
    )
    if key is None or not is_piece or not is_same_block or is_closed:
        details.append(dict(detail))
        return
    last |= {name: value for name, value in detail.items() if value and name != key}
    last[key] = f"{last.get(key) or ''}{detail.get(key) or ''}"
