"""The `/mcp` route. The SDK takes about a second to import, so only a service that is asked for MCP pays."""

import asyncio
import functools
import importlib
from typing import TYPE_CHECKING

from toolwire.core.errors import ConfigError, require
from toolwire.server.authenticator import Authenticator
from toolwire.server.bodies import Bodies, Body
from toolwire.server.http import Headers, HttpFailure, Receive, Scope, Send
from toolwire.server.mcp.peer import Peer
from toolwire.server.stopping import Stopping
from toolwire.service.service import Service

if TYPE_CHECKING:
    from toolwire.server.mcp.endpoint import Endpoint


class McpRoute:
    def __init__(
        self, service: Service, authenticator: Authenticator, bodies: Bodies, stopping: Stopping
    ) -> None:
        self._service = service
        self._authenticator = authenticator
        self._bodies = bodies
        self._stopping = stopping
        self._endpoint: Endpoint | None = None

    async def __call__(self, exchange: tuple[Scope, Headers, Receive, Send]) -> None:
        scope, headers, receive, send = exchange
        authenticate = functools.partial(self._authenticator.authenticate, scope, headers)
        caller = await authenticate()
        endpoint = self._endpoint or await self._load()
        peer = Peer(self._authenticator, self._stopping, caller, authenticate, scope, headers)
        with Body(self._bodies, caller) as body:
            await endpoint.handle(peer, body, receive, send)

    async def _load(self) -> "Endpoint":
        try:
            require("mcp", "mcp", "Serving MCP")
        except ConfigError as missing:
            raise HttpFailure(501, str(missing)) from None
        module = await asyncio.to_thread(importlib.import_module, "toolwire.server.mcp.endpoint")
        endpoint: Endpoint = self._endpoint or module.Endpoint(self._service)
        self._endpoint = endpoint
        return endpoint
