"""An SDK's stream as plain JSON, also from a server that ignores `stream`."""

import json
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from toolwire.core.values import Json

if TYPE_CHECKING:
    import anthropic
    import openai


async def events(stream: "openai.AsyncStream[Any] | anthropic.AsyncStream[Any]") -> AsyncGenerator[Json]:
    """A reply that is not streamed comes as one event."""
    async with stream:
        if "text/event-stream" not in stream.response.headers.get("content-type", ""):
            body = await stream.response.aread()
            if not body.lstrip().startswith((b"data:", b"event:", b":")):
                yield json.loads(body)
                return
        async for event in stream:
            # The SDKs do not validate, and hand on as it is what is not an object.
            if hasattr(event, "to_dict"):
                yield event.to_dict(warnings=False)
