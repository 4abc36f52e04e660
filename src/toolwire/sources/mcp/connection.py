"""One open connection: its calls, and the listing that also shows whether the server is alive."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.types import PaginatedRequestParams

from toolwire.core.context import Context
from toolwire.core.limits import MIB, Limits
from toolwire.core.tracing import trace_fields
from toolwire.core.values import Json, JsonObject, canonical
from toolwire.sources.mcp.exchange import MAX_TOOLS, McpExchange
from toolwire.sources.redaction import Redactor
from toolwire.sources.source import answer_seconds
from toolwire.wire import mcp_client

ANSWER_SECONDS = 20.0
"""How long a server with no call to work on may take over a page of its list."""

MAX_LIST_BYTES = 32 * MIB
MAX_LIST_VALUES = 1_000_000

_MAX_PAGES = 10_000
_RELISTEN_SECONDS = 2.0


class Unusable(Exception):
    """The server is there, but cannot serve. The message continues a sentence about it."""


class ToolList:
    """The pages of one listing, which are bounded together."""

    def __init__(self) -> None:
        self.entries: list[Json] = []
        self.size = 0
        self.fingerprint = b""
        self._values = 0

    def add(self, page: list[Json], cursor: str | None) -> None:
        """Raises `Unusable`."""
        self.entries += page
        text = canonical(page)
        self.size += len(text) + len(cursor or "")
        self._values += sum(map(text.count, (b'":', b",", b"[", b"{")))
        for amount, limit, unit in (
            (len(self.entries), MAX_TOOLS, "tools"),
            (self.size, MAX_LIST_BYTES, "bytes"),
            (self._values, MAX_LIST_VALUES, "JSON keys and values"),
        ):
            if amount > limit:
                raise Unusable(f"sends a list of tools that is past the limit of {limit} {unit}")
        self.fingerprint = hashlib.sha256(self.fingerprint + text).digest()


class Connection:
    def __init__(self, client: Client, limits: Limits, redactor: Redactor) -> None:
        self._redactor = redactor
        self._client = client
        self._limits = limits
        self._deadlines: dict[Context, float] = {}

    async def call(self, name: str, arguments: JsonObject, ctx: Context, exchange: McpExchange) -> JsonObject:
        """Raises `MCPError` or `TimeoutError`. It uses the session, since `Client.call_tool` may resend a call."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            await ctx.progress(progress, total, message and self._redactor.error(message))

        request = self._client.session.call_tool(
            name,
            arguments,
            progress_callback=report,
            meta=mcp_client.write_meta(ctx.idempotency_key, trace_fields()),
            allow_input_required=True,
            allow_claimed=True,
        )
        seconds = answer_seconds(ctx, self._limits)
        self._deadlines[ctx] = time.monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                return await exchange.result_of(request)
        finally:
            del self._deadlines[ctx]

    async def list_tools(self, exchange: McpExchange) -> ToolList:
        """Raises `MCPError` or `Unusable`."""
        listed = ToolList()
        cursors: set[str | None] = set()
        cursor = None
        while cursor not in cursors and len(cursors) < _MAX_PAGES:
            cursors.add(cursor)
            try:
                page, cursor = mcp_client.read_page(await self._page(cursor, exchange))
            except ValueError as error:
                raise Unusable(f"cannot be used: {error}") from None
            exchange.result = None
            listed.add(page, cursor)
            if cursor is None:
                return listed
        raise Unusable(
            f"sends a list of tools whose pages never end, or pass the limit of {_MAX_PAGES} pages"
        )

    async def listen(self, on_change: Callable[[], None]) -> NoReturn:
        """Ask a server of the stateless generation for list changes. The others send them unasked."""
        while True:
            has_listened = False
            with suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    has_listened = True
                    try:
                        on_change()  # nothing is replayed
                        async for _ in changes:
                            on_change()
                    finally:
                        on_change()  # a broken stream is the first sign of a dead server
            await asyncio.sleep(_RELISTEN_SECONDS)
            if has_listened:
                on_change()  # a server that is stopping ends its streams first, and may still have answered

    @property
    def has_calls(self) -> bool:
        return bool(self._deadlines)

    @property
    def can_listen(self) -> bool:
        found = self._client.session.discover_result
        return bool(found and found.capabilities.tools and found.capabilities.tools.list_changed)

    async def _page(self, cursor: str | None, exchange: McpExchange) -> JsonObject:
        params = None if cursor is None else PaginatedRequestParams(cursor=cursor)
        page = asyncio.create_task(exchange.result_of(self._client.session.list_tools(params=params)))
        try:
            await asyncio.wait([page], timeout=ANSWER_SECONDS)
            # A server that does one thing at a time is not hung while it may be running a call.
            # Later calls do not move the horizon, or steady traffic would hide a hang for good.
            horizon = max(self._deadlines.values(), default=0.0)
            is_excused = bool(self._deadlines)
            while is_excused and not page.done():
                is_excused = bool(self._deadlines) and time.monotonic() < horizon
                await asyncio.wait([page], timeout=ANSWER_SECONDS)
            if not page.done():
                raise Unusable("has stopped answering")
            return page.result()
        finally:
            page.cancel()
