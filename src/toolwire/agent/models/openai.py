"""OpenAI's chat completions, as any compatible server offers them, with native tool calls or prompted ones."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from toolwire.agent.model import Message, Prompt, Text, Thinking, Turn
from toolwire.agent.models.endpoint import ModelEndpoint, as_model_errors, is_too_long, stream_events
from toolwire.agent.models.openai_reply import OpenAIReply
from toolwire.agent.models.replay import CallIds, Step, replay
from toolwire.core import messages
from toolwire.core.errors import require
from toolwire.core.values import JsonObject, to_text
from toolwire.wire.providers import Exports

if TYPE_CHECKING:
    import openai

_Workaround = Callable[[JsonObject], None]


def _without_parallel_calls(request: JsonObject) -> None:
    request.pop("parallel_tool_calls", None)


def _with_blank_reasoning(request: JsonObject) -> None:
    for message in request["messages"]:
        if message["role"] == "assistant":
            message.setdefault("reasoning_content", "")


def _with_unsigned_calls(request: JsonObject) -> None:
    unsigned = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    for message in request["messages"]:
        for call in message.get("tool_calls", ())[:1]:
            call.setdefault("extra_content", unsigned)


# DeepSeek and Gemini demand their own fields even on the turns that another model made.
_WORKAROUNDS = {"reasoning_content": _with_blank_reasoning, "thought_signature": _with_unsigned_calls}


class OpenAIModel:
    """A model behind an OpenAI-compatible endpoint.

    `prompted` describes the tools in the system prompt, for a model without native tool calls.
    `request` goes into call request.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        prompted: bool = False,
        **request: Any,
    ) -> None:
        require("openai", "openai", "An OpenAI-compatible model")
        self.name = name
        self._endpoint = ModelEndpoint(
            "OPENAI", "https://api.openai.com/v1", name, base_url, api_key, request
        )
        if not (self._endpoint.key or self._endpoint.base_url):
            raise self._endpoint.unconfigured
        self._prompted = prompted
        self._client: openai.AsyncOpenAI | None = None
        self._workarounds: list[_Workaround] = []

    async def reply(
        self, system: str, history: Sequence[Message], tools: Exports
    ) -> AsyncGenerator[Text | Thinking | Turn]:
        import openai

        endpoint = self._endpoint
        client = self._client = self._client or openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key or "none",  # the SDK insists on one
            default_headers=endpoint.header_overrides(openai.Omit(), "OpenAI-Organization", "OpenAI-Project"),
        )
        origin = f"openai {client.base_url.host}"
        definitions = list(tools.definitions("openai"))
        conversation = replay(history, origin, CallIds())
        request: JsonObject
        if self._prompted:
            request = {"messages": _prompted_messages(system, conversation, definitions)}
        else:
            request = {"messages": _messages(system, conversation, _native)}
            request |= {"tools": definitions, "parallel_tool_calls": True} if definitions else {}
        reply = OpenAIReply(
            {tool["function"]["name"]: tool["function"]["parameters"] for tool in definitions}
        )
        with as_model_errors(openai, endpoint, client.base_url.netloc.decode()):
            async with aclosing(stream_events(await self._open(client, request))) as chunks:
                async for chunk in chunks:
                    for piece in reply.feed(chunk):
                        yield piece
        for item in reply.finish(origin, CallIds(history)):
            yield item

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _open(self, client: "openai.AsyncOpenAI", request: JsonObject) -> "openai.AsyncStream[Any]":
        """Only a refusal tells which server this is. Each concession is tried once, and kept if it helped."""
        import openai

        fields = dict(self._endpoint.fields)
        if "tools" not in request:
            _without_parallel_calls(fields)
        workarounds = list(self._workarounds)
        while True:
            for apply in workarounds:
                apply(request)
            try:
                stream: openai.AsyncStream[Any] = await client.chat.completions.create(
                    model=self.name, stream=True, extra_body=fields, **request, **self._endpoint.options
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as refusal:
                untried = [
                    fix
                    for word, fix in _WORKAROUNDS.items()
                    if word in str(refusal) and fix not in workarounds
                ]
                # Not every server that refuses this field names it.
                if "parallel_tool_calls" in request.keys() - fields.keys():
                    untried.append(_without_parallel_calls)
                if not untried or is_too_long(refusal.body):
                    raise
                workarounds.append(untried[0])
            else:
                self._workarounds = workarounds
                return stream


def _prompted_messages(
    system: str, conversation: Iterable[Prompt | Step], definitions: Sequence[JsonObject]
) -> list[JsonObject]:
    if definitions:
        tools = to_text([definition["function"] for definition in definitions])
        instructions = messages.text("agent.prompted_tools", tools=tools)
        system = f"{system}\n\n{instructions}".lstrip()
    return _messages(system, conversation, _prompted)


def _messages(
    system: str, conversation: Iterable[Prompt | Step], render: Callable[[Step], list[JsonObject]]
) -> list[JsonObject]:
    chat: list[JsonObject] = [{"role": "system", "content": system}] if system else []
    for part in conversation:
        first, *rest = [{"role": "user", "content": part.text}] if isinstance(part, Prompt) else render(part)
        # Many chat templates refuse two messages in a row from one side.
        if chat and chat[-1]["role"] == first["role"]:
            first["content"] = "\n\n".join(filter(None, (chat.pop()["content"], first["content"])))
        chat += [first, *rest]
    return chat


def _native(step: Step) -> list[JsonObject]:
    message: JsonObject = {
        "role": "assistant",
        "content": step.text or None,
        **step.native.get("message", {}),
    }
    extras = iter(step.native.get("extra_content", ()))
    answers = []
    for answered in step.calls:
        function = {"name": answered.name, "arguments": to_text(answered.arguments)}
        call = {"id": answered.id, "type": "function", "function": function}
        if (extra := next(extras, None)) is not None:
            call["extra_content"] = extra
        message.setdefault("tool_calls", []).append(call)
        answers.append({"role": "tool", "tool_call_id": answered.id, "content": answered.answer})
    return [message, *answers]


def _prompted(step: Step) -> list[JsonObject]:
    if not step.calls:
        return [{"role": "assistant", "content": step.text}]
    calls = to_text([{"name": answered.name, "arguments": answered.arguments} for answered in step.calls])
    answers = [f"<tool_response>\n{answered.answer}\n</tool_response>" for answered in step.calls]
    return [
        {"role": "assistant", "content": f"{step.text}\n<tool_call>{calls}</tool_call>".lstrip()},
        {"role": "user", "content": "\n".join(answers)},
    ]
