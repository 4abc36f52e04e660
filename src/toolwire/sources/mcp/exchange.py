"""One request through the SDK, seen as it was on the wire.

The SDK refuses a whole list for one odd tool, drops the fields that it does not know, and hides HTTP statuses.
It carries a request's context variables into its middleware and its HTTP client, so both can report here.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from toolwire.core.numbers import decode_with_decimals, may_lose_digits
from toolwire.core.values import Json, JsonObject
from toolwire.wire.mcp_client import name_of


@dataclass
class McpExchange:
    result: JsonObject | None = None
    status: int | None = None
    """Over HTTP, that of the latest answer."""
    retry_after: float | None = None
    body: bytearray | None = None
    """Over HTTP, the bytes of a call's answer, since the SDK rounds the numbers in them."""

    async def result_of(self, request: Awaitable[object]) -> JsonObject:
        """Raises `MCPError`."""
        self.result = self.status = None
        token = current.set(self)
        try:
            await request
        except ValidationError:
            if self.result is None:
                raise
        finally:
            current.reset(token)
        if self.result and self.body:
            restore_digits(self.result, bytes(self.body))
        return self.result or {}


current: ContextVar[McpExchange] = ContextVar("exchange")


async def keep_result(message: Any, send: Callable[[Any], Awaitable[JsonObject]]) -> JsonObject:
    """The SDK's middleware."""
    result = await send(message)
    if message.method.startswith("tools/"):
        current.get().result = result
    if message.method == "tools/list" and isinstance(entries := result.get("tools"), list):
        # The SDK learns from a list which arguments go in headers too, but only from one with no odd tool.
        plain = [
            {key: entry[key] for key in ("name", "inputSchema")} for entry in entries if _is_plain(entry)
        ]
        return result | {"tools": plain}
    return result


def restore_digits(result: JsonObject, source: bytes) -> None:
    """Read a result's `structuredContent` again from its message, or from the event stream that ends with it."""
    if "structuredContent" not in result or not may_lose_digits(source):
        return
    events = re.split(rb"\n\r?\n", source)
    streamed = (b"\n".join(re.findall(rb"(?m)^data:(.*)", event)) for event in reversed(events))
    for message in [source] if source.lstrip().startswith(b"{") else streamed:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            result["structuredContent"] = decode_with_decimals(message)["result"]["structuredContent"]
            return


def _is_plain(entry: Json) -> bool:
    schema = entry.get("inputSchema") if name_of(entry) else None
    return isinstance(schema, dict) and schema.get("type") == "object"
