"""One request through the SDK, seen as it was on the wire.

The SDK refuses a whole list for one odd tool, drops the fields that it does not know, and hides HTTP statuses.
It carries a request's context variables into its middleware and its HTTP client, so both can report here.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from toolwire.core.errors import Failure
from toolwire.core.large import LARGE_BYTES, off_loop
from toolwire.core.numbers import decode_with_decimals, may_lose_digits
from toolwire.core.values import Json, JsonObject, encode
from toolwire.wire.mcp_client import name_of

MAX_TOOLS = 20_000
"""Of one server."""

_STAND_IN = {"toolwire/setAside": True}


@dataclass
class McpExchange:
    result: JsonObject | None = None
    status: int | None = None
    """Over HTTP, that of the latest answer."""
    retry_after: float | None = None
    body: bytes | None = None
    """Over HTTP, the JSON of the answer, since the SDK rounds the numbers in it."""
    refusal: Failure | None = None
    """Over HTTP, why the answer was not read to its end."""
    is_for_tools: bool = False
    large_result: JsonObject | None = None

    def set_aside(self, message: bytes) -> bytes:
        """Keeps a large result, and gives the SDK a stand-in, since it would parse it on the loop, and slowly."""
        if not self.is_for_tools or len(message) <= LARGE_BYTES:
            return message
        with suppress(ValueError):
            answer = from_json(message)
            if isinstance(answer, dict) and isinstance(answer.get("result"), dict):
                self.large_result = answer["result"]
                return encode(answer | {"result": _STAND_IN})
        return message

    async def result_of(self, request: Awaitable[object]) -> JsonObject:
        """Raises `MCPError`."""
        self.result = self.status = self.body = self.refusal = None
        token = current.set(self)
        try:
            await request
        except ValidationError:
            if self.result is None:
                raise
        finally:
            current.reset(token)
        body, self.body = self.body, None
        if self.result and body:
            restore = partial(restore_digits, self.result, body)
            await off_loop(restore) if len(body) > LARGE_BYTES else restore()
        return self.result or {}


current: ContextVar[McpExchange] = ContextVar("exchange")


async def keep_result(message: Any, send: Callable[[Any], Awaitable[JsonObject]]) -> JsonObject:
    """The SDK's middleware."""
    if not message.method.startswith("tools/"):
        return await send(message)
    exchange = current.get()
    exchange.is_for_tools = True
    result = await send(message)
    if result == _STAND_IN:
        result, exchange.large_result = exchange.large_result or {}, None
    exchange.result = result
    if message.method == "tools/list" and isinstance(entries := result.get("tools"), list):
        # The SDK learns from a list which arguments go in headers too, but only from one with no odd tool.
        entries = entries if len(entries) <= MAX_TOOLS else []
        plain = [
            {key: entry[key] for key in ("name", "inputSchema")} for entry in entries if _is_plain(entry)
        ]
        return result | {"tools": plain}
    if message.method == "tools/call" and isinstance(result.get("content"), list):
        # The result is read from the exchange, so the SDK is spared making a model of each block.
        return result | {"content": [], "structuredContent": {}}
    return result


def restore_digits(result: JsonObject, source: bytes) -> None:
    """Read a result's `structuredContent` again from its message."""
    if "structuredContent" in result and may_lose_digits(source):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            result["structuredContent"] = decode_with_decimals(source)["result"]["structuredContent"]


def _is_plain(entry: Json) -> bool:
    schema = entry.get("inputSchema") if name_of(entry) else None
    return isinstance(schema, dict) and schema.get("type") == "object"
