"""Any endpoint that speaks OpenAI's chat completions."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from toolwire.agent.model import Message, Text, Thinking, Turn
from toolwire.agent.models.endpoint import Endpoint
from toolwire.agent.models.faults import is_too_long, translated
from toolwire.agent.models.openai_messages import native_messages, prompted_messages
from toolwire.agent.models.openai_reply import OpenAIReply
from toolwire.agent.models.replay import Ids, replay
from toolwire.agent.models.transport import events
from toolwire.core.extras import require
from toolwire.core.values import JsonObject
from toolwire.wire.providers import Exports

if TYPE_CHECKING:
    import openai

_Concession = Callable[[JsonObject], None]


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
_DEMANDS = {"reasoning_content": _with_blank_reasoning, "thought_signature": _with_unsigned_calls}


class OpenAIModel:
    """A model behind an OpenAI-compatible endpoint.

    `prompted` describes the tools in the system prompt, for a model without native tool calls.
    `request` goes into each request.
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
        self._endpoint = Endpoint("OPENAI", "https://api.openai.com/v1", name, base_url, api_key, request)
        if not (self._endpoint.key or self._endpoint.base_url):
            raise self._endpoint.unconfigured
        self._prompted = prompted
        self._client: openai.AsyncOpenAI | None = None
        self._concessions: list[_Concession] = []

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
        conversation = replay(history, origin, Ids())
        request: JsonObject
        if self._prompted:
            request = {"messages": prompted_messages(system, conversation, definitions)}
        else:
            request = {"messages": native_messages(system, conversation)}
            request |= {"tools": definitions, "parallel_tool_calls": True} if definitions else {}
        reply = OpenAIReply(
            {tool["function"]["name"]: tool["function"]["parameters"] for tool in definitions}
        )
        with translated(openai, endpoint, client.base_url.netloc.decode()):
            async with aclosing(events(await self._open(client, request))) as chunks:
                async for chunk in chunks:
                    for piece in reply.feed(chunk):
                        yield piece
        for item in reply.finish(origin, Ids(history)):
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
        concessions = list(self._concessions)
        while True:
            for concede in concessions:
                concede(request)
            try:
                stream: openai.AsyncStream[Any] = await client.chat.completions.create(
                    model=self.name, stream=True, extra_body=fields, **request, **self._endpoint.options
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as refusal:
                untried = [
                    fix for word, fix in _DEMANDS.items() if word in str(refusal) and fix not in concessions
                ]
                # Not every server that refuses this field names it.
                if "parallel_tool_calls" in request.keys() - fields.keys():
                    untried.append(_without_parallel_calls)
                if not untried or is_too_long(refusal.body):
                    raise
                concessions.append(untried[0])
            else:
                self._concessions = concessions
                return stream
