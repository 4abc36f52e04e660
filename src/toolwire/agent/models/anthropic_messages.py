"""A conversation as Anthropic's messages, and its stream of events as a turn."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from toolwire.agent.model import Prompt, Text, Thinking, Turn
from toolwire.agent.models.faults import Reported, check_finish
from toolwire.agent.models.replay import Ids, Step
from toolwire.core.values import Json, JsonObject, to_text
from toolwire.wire.tool_calls import ToolCall


def messages_of(conversation: Iterable[Prompt | Step]) -> list[JsonObject]:
    messages: list[JsonObject] = []

    def add(role: str, blocks: list[JsonObject]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for part in conversation:
        if isinstance(part, Prompt):
            add("user", [{"type": "text", "text": part.text}])
            continue
        add("assistant", _blocks(part))
        results = [
            {"type": "tool_result", "tool_use_id": each.id, "content": each.answer, "is_error": each.is_error}
            for each in part.exchanges
        ]
        add("user", results)
    return messages


def _blocks(step: Step) -> list[JsonObject]:
    """The turn's own blocks keep their order, since a signature covers what came before it."""
    uses: Iterator[JsonObject] = (
        {"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments}
        for each in step.exchanges
    )
    own = step.native.get("blocks", [{"type": "text", "text": step.text}])
    blocks = [next(uses, None) if block["type"] == "tool_use" else block for block in own]
    return [block for block in (*blocks, *uses) if block and block.get("text", "-").strip()]


def began_without_thinking(messages: Sequence[JsonObject]) -> bool:
    """Whether tool use is under way that has no thinking block at its start, as when another model began it."""
    first = None
    for at in range(len(messages) - 1, 0, -2):
        if messages[at]["content"][0]["type"] != "tool_result":
            break
        first = messages[at - 1]["content"][0]["type"]
        if first in ("thinking", "redacted_thinking"):
            return False
    return first is not None


class _Delta(msgspec.Struct):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Event(msgspec.Struct):
    type: str = "error"
    index: int = 0
    content_block: JsonObject = {}
    delta: _Delta = msgspec.field(default_factory=_Delta)
    content: list[JsonObject] = []
    stop_reason: str | None = None


class AnthropicReply:
    def __init__(self) -> None:
        self._blocks: dict[int, JsonObject] = {}
        self._arguments: dict[int, str] = {}
        self._finish: str | None = None

    def feed(self, raw: Json) -> list[Text | Thinking]:
        event = msgspec.convert(raw, _Event)
        self._finish = event.stop_reason or event.delta.stop_reason or self._finish
        match event.type:
            case "error":
                raise Reported(raw)
            case "message":
                return [piece for at, block in enumerate(event.content) for piece in self._start(at, block)]
            case "content_block_start":
                return self._start(event.index, event.content_block)
            case "content_block_delta":
                return self._extend(event.index, event.delta)
        return []

    def finish(self, origin: str, ids: Ids) -> Turn:
        check_finish(self._finish)
        blocks = list(self._blocks.values())
        calls = [
            ToolCall(
                ids.unique(str(block.get("id") or "")),
                str(block.get("name") or ""),
                self._arguments[index] or to_text(block.get("input") or {}),
            )
            for index, block in self._blocks.items()
            if block["type"] == "tool_use"
        ]
        text = "".join(block.get("text", "") for block in blocks)
        return Turn(text, calls, {"origin": origin, "blocks": blocks})

    def _start(self, index: int, block: JsonObject) -> list[Text | Thinking]:
        if "type" not in block or index in self._blocks:
            raise ValueError(f"block {index} has no type, or starts twice")
        self._blocks[index], self._arguments[index] = block, ""
        return _pieces(msgspec.convert({key: block.get(key) or "" for key in ("text", "thinking")}, _Delta))

    def _extend(self, index: int, delta: _Delta) -> list[Text | Thinking]:
        if (block := self._blocks.get(index)) is None:
            raise ValueError(f"block {index} never started")
        for key in ("text", "thinking", "signature"):
            if more := getattr(delta, key):
                block[key] = (block.get(key) or "") + more
        self._arguments[index] += delta.partial_json
        return _pieces(delta)


def _pieces(delta: _Delta) -> list[Text | Thinking]:
    pieces: list[Text | Thinking] = [Thinking(delta.thinking), Text(delta.text)]
    return [piece for piece in pieces if piece.text]
