"""What an MCP source does whatever its transport: connect, keep the list fresh, and forward calls."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from importlib.metadata import version
from typing import NoReturn

from mcp import Client, ConnectionClosedError, MCPError
from mcp.client import Transport
from mcp.types import Implementation, ToolListChangedNotification

from toolwire.core import messages
from toolwire.core.context import Context
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.large import LARGE_BYTES, off_loop
from toolwire.core.limits import Limits
from toolwire.core.result import Reply
from toolwire.core.tool import Tool
from toolwire.core.values import Json, JsonObject, encode, shorten
from toolwire.sources.mcp.connection import Connection, Unusable
from toolwire.sources.mcp.exchange import McpExchange, current, keep_result
from toolwire.sources.mcp.intake import Intake
from toolwire.sources.redaction import Redactor
from toolwire.sources.source import SourceTools, SourceUnavailable
from toolwire.wire import mcp_client

logger = logging.getLogger("toolwire")

POLL_SECONDS = 10.0
RESTART_WAIT_SECONDS = 5.0

_TOOL_BYTES = 512 * 1024
_TOOLS_PER_POLL = 500
"""A longer list is polled, and fetched after a notice, less often, in proportion."""
_LIST_PAUSE_SECONDS = 0.1
"""A burst of notices costs one listing."""


class McpSource(ABC):
    handshake_seconds: float

    def __init__(self, name: str, limits: Limits, redactor: Redactor) -> None:
        self._name = name
        self._limits = limits
        self._redactor = redactor
        self._intake = Intake(name, limits)
        self._connection: Connection | None = None
        self._connected = asyncio.Event()
        self._stale = asyncio.Event()
        self._mode = "auto"

    @abstractmethod
    def _open(self) -> AbstractAsyncContextManager[Transport]:
        """Everything that one run holds."""

    @abstractmethod
    def _explain(self, error: Exception, exchange: McpExchange) -> str | None:
        """What the transport knows of why a run ended, continuing a sentence about the server."""

    def _refusal(self, error: MCPError, exchange: McpExchange) -> Failure | None:
        """The failure of a call, where the transport knows more of it than the error says."""
        return None

    async def run(self, offer: Callable[[SourceTools], None]) -> NoReturn:
        exchange = McpExchange()
        try:
            async with AsyncExitStack() as stack:
                client = await self._shake_hands(
                    await stack.enter_async_context(self._open()), exchange, stack
                )
                stack.callback(self._disconnect)
                connection = Connection(client, self._limits, self._redactor)
                if connection.can_listen:
                    stack.callback(asyncio.create_task(connection.listen(self._stale.set)).cancel)
                await self._follow(connection, exchange, offer)
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error  # an error in closing must not cause a restart
            raise self._down(error, exchange) from None
        raise AssertionError("following a list ends only with an error")

    async def _shake_hands(
        self, transport: Transport, exchange: McpExchange, stack: AsyncExitStack
    ) -> Client:
        client = Client(
            transport,
            mode=self._mode,
            client_info=Implementation(name="toolwire", version=version("toolwire")),
            message_handler=self._on_message,
            middleware=[keep_result],
            validate_tool_results=False,
            cache=None,
        )
        token = current.set(exchange)
        try:
            async with asyncio.timeout(self.handshake_seconds):
                return await stack.enter_async_context(client)
        except TimeoutError:
            raise Unusable(f"did not answer the MCP handshake within {self.handshake_seconds:g} s") from None
        except Exception as error:
            # Some old servers die of the newer generation's first request, so the next run leaves it out.
            died = isinstance(cause := _first(error), ConnectionClosedError) and cause.__cause__ is None
            self._mode = "legacy" if died and self._mode == "auto" else "auto"
            raise
        finally:
            current.reset(token)

    async def _follow(
        self, connection: Connection, exchange: McpExchange, offer: Callable[[SourceTools], None]
    ) -> NoReturn:
        """Listing is the one request that every server answers, so it is the heartbeat too."""
        offered, scale = None, 1.0
        while True:
            self._stale.clear()
            try:
                listed = await connection.list_tools(exchange)
            except MCPError as error:
                # A server that is busy with a write may fail a listing, and reconnecting would cut the write off.
                is_busy = connection.has_calls and (exchange.status or 0) >= 500
                is_alive = type(error) is MCPError and (is_busy or exchange.status in (None, 200, 429))
                if offered is None or not is_alive:
                    raise
                cause = self._redactor.line(error.message)
                logger.warning("Source %s keeps its last list, since listing failed: %s", self._name, cause)
            else:
                scale = max(1, len(listed.entries) / _TOOLS_PER_POLL, listed.size / LARGE_BYTES)
                if listed.fingerprint != offered:
                    offered = listed.fingerprint
                    offer(await asyncio.to_thread(self._offer, listed.entries))
                del listed  # an unchanged list is not held twice until the next poll
            self._connection = connection
            self._connected.set()
            await asyncio.sleep(_LIST_PAUSE_SECONDS * scale)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS * scale):
                    await self._stale.wait()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._stale.set()

    def _disconnect(self) -> None:
        """From now on calls wait for the next listing that is answered, in this run or the next."""
        self._connection = None
        self._connected.clear()
        self._stale.set()

    def _down(self, error: Exception, exchange: McpExchange) -> SourceUnavailable:
        error = _first(error)
        if isinstance(error, SourceUnavailable):
            return error
        said = self._redactor.line(str(error) or type(error).__name__).rstrip(".")
        cause = self._explain(error, exchange) or (said if isinstance(error, Unusable) else f"failed: {said}")
        return SourceUnavailable(f"The MCP server {cause}.")

    def _offer(self, entries: list[Json]) -> SourceTools:
        tools: dict[str, Tool] = {}
        skipped = {}
        for number, entry in enumerate(entries, 1):
            name = mcp_client.name_of(entry)
            if name is None:
                skipped[f"#{number}"] = "It has no name."
            elif name in tools:
                skipped[f"{name} (#{number})"] = "An earlier tool has the same name."
            elif len(encode(entry)) > _TOOL_BYTES:
                skipped[shorten(name, 200)] = (
                    f"Its definition is larger than the limit of {_TOOL_BYTES} bytes."
                )
            else:
                try:
                    tools[name] = mcp_client.read_tool(entry, partial(self._call, entry))
                except ConfigError as error:
                    skipped[name] = str(error)
        return SourceTools(
            list(tools.values()), skipped, self._redactor, any(map(mcp_client.is_from_toolwire, entries))
        )

    async def _call(self, entry: JsonObject, arguments: JsonObject, ctx: Context) -> Reply:
        mcp_client.check_callable(entry)
        connection = self._connection or await self._next_connection(ctx)
        exchange = McpExchange()
        try:
            result = await connection.call(entry["name"], arguments, ctx, exchange)
        except MCPError as error:
            raise self._failure(error, connection, exchange) from None
        except TimeoutError:
            raise failure("deadline", messages.text("source.mcp_no_answer", name=self._name)) from None
        read = partial(mcp_client.read_result, result, entry, self._limits.nesting, self._may_parse)
        return await off_loop(read) if len(encode(result)) > LARGE_BYTES else read()

    def _may_parse(self, text: str) -> bool:
        """The values of JSON inside a text were not counted with those of its message."""
        return self._intake.excess(text.encode(errors="replace")) is None

    async def _next_connection(self, ctx: Context) -> Connection:
        try:
            # The wait ends before the deadline, so that the caller learns that nothing ran.
            async with asyncio.timeout(min(RESTART_WAIT_SECONDS, ctx.remaining * 0.9)):
                while self._connection is None:
                    await self._connected.wait()
                return self._connection
        except TimeoutError:
            raise failure("unreachable", messages.text("source.mcp_down", name=self._name)) from None

    def _failure(self, error: MCPError, connection: Connection, exchange: McpExchange) -> Failure:
        is_lost = isinstance(error, ConnectionClosedError) or (exchange.status or 0) > 500
        if is_lost or exchange.status not in (None, 200, 429):
            self._stale.set()  # the listing decides whether the connection is over
        refusal = self._refusal(error, exchange)
        if refusal and refusal.detail.reason == "unreachable" and connection is self._connection:
            self._disconnect()  # closing it would cut a resend off, and leave a write in doubt
        if known := refusal or mcp_client.stated_failure(error.data, error.message):
            return known
        if is_lost:
            message = messages.text("source.mcp_connection_lost", name=self._name)
            return failure("connection_lost", message)
        return mcp_client.read_error(error.code, error.message, error.data)


def _first(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
