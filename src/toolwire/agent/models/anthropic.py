"""Anthropic's Messages API."""

import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from toolwire.agent.model import Message, Text, Thinking, Turn
from toolwire.agent.models.anthropic_messages import AnthropicReply, began_without_thinking, messages_of
from toolwire.agent.models.endpoint import Endpoint
from toolwire.agent.models.faults import translated
from toolwire.agent.models.replay import Ids, replay
from toolwire.agent.models.transport import events
from toolwire.core.extras import require
from toolwire.core.values import JsonObject
from toolwire.wire.providers import Exports

if TYPE_CHECKING:
    import anthropic

_REPLY_TOKENS = 8192


class AnthropicModel:
    """A model behind Anthropic's Messages API. `request` goes into each request."""

    def __init__(
        self, name: str, *, base_url: str | None = None, api_key: str | None = None, **request: Any
    ) -> None:
        require("anthropic", "anthropic", "An Anthropic model")
        self.name = name
        self._endpoint = endpoint = Endpoint(
            "ANTHROPIC", "https://api.anthropic.com", name, base_url, api_key, request
        )
        self._credential: JsonObject = {"api_key": endpoint.key or "none"}  # the SDK insists on one
        if not endpoint.key and os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip():
            endpoint.use_key("ANTHROPIC_AUTH_TOKEN")
            self._credential = {"auth_token": endpoint.key or "none"}
        if not (endpoint.key or endpoint.base_url):
            raise endpoint.unconfigured
        self._client: anthropic.AsyncAnthropic | None = None

    async def reply(
        self, system: str, history: Sequence[Message], tools: Exports
    ) -> AsyncGenerator[Text | Thinking | Turn]:
        import anthropic

        client = self._client = self._client or anthropic.AsyncAnthropic(
            base_url=self._endpoint.url,
            default_headers=self._endpoint.header_overrides(anthropic.Omit()),
            **self._credential,
        )
        origin = f"anthropic {client.base_url.host}"
        messages = messages_of(replay(history, origin, Ids(legal="[A-Za-z0-9_-]+")))
        request = self._request(system, messages, tools)
        reply = AnthropicReply()
        with translated(anthropic, self._endpoint, client.base_url.netloc.decode()):
            async with aclosing(events(await client.messages.create(stream=True, **request))) as stream:
                async for event in stream:
                    for piece in reply.feed(event):
                        yield piece
        yield reply.finish(origin, Ids(history))

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    def _request(self, system: str, messages: list[JsonObject], tools: Exports) -> JsonObject:
        fields = dict(self._endpoint.fields)
        budget = (fields.get("thinking") or {}).get("budget_tokens", 0)
        if budget and began_without_thinking(messages):
            del fields["thinking"]  # it cannot be switched on in the middle of tool use
        request: JsonObject = {"model": self.name, "messages": messages, "extra_body": fields}
        request["max_tokens"] = fields.pop("max_tokens", None) or budget + _REPLY_TOKENS
        if system.strip():
            request["system"] = system
        if definitions := list(tools.definitions("anthropic")):
            request["tools"] = definitions
        return request | self._endpoint.options
