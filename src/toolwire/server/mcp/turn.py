"""One request, as the SDK's dispatch sees it."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types import PROTOCOL_VERSION_META_KEY

from toolwire.core.delivery import Delivery
from toolwire.core.values import JsonObject
from toolwire.server.mcp.peer import Peer

Write: TypeAlias = Callable[[JsonObject], Awaitable[None]]

LIST_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def request_name(session_id: str, request_id: object) -> str:
    """The same on every replica. A session id belongs to one caller, so nobody can name another's request."""
    return f"{session_id} {request_id!r}"


class Turn:
    """The SDK's `DispatchContext`. Notifications go to `write`; a tool server asks its client nothing."""

    can_send_request = False
    transport = TransportContext(kind="toolwire", can_send_request=False)

    def __init__(
        self, peer: Peer, request_id: str | int, method: str, params: JsonObject | None, write: Write | None
    ) -> None:
        self.peer = peer
        self.request_id = request_id
        self.method = method
        self.params = dict(params or {})
        # Kept from the SDK, which would refuse a model's raw text before the pipeline could repair it.
        self.arguments = self.params.pop("arguments", None) if method == "tools/call" else None
        self.progress_token = None if write is None else progress_token_from_params(params)
        self.delivery = Delivery(request_name(peer.session_id, request_id) if peer.session_id else "")
        self.is_large = False
        self._write = write

    @property
    def states_version(self) -> bool:
        """Whether it is of the generation that has no handshake."""
        meta = self.params.get("_meta")
        return self.method != "initialize" and isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta

    @property
    def message_metadata(self) -> ServerMessageMetadata:
        return ServerMessageMetadata(request_context=self)

    @cached_property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()  # never set: the transports cancel the task itself

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        if self._write is not None:
            await self._write({"jsonrpc": "2.0", "method": method, "params": params or {}})

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        told = {
            "progressToken": self.progress_token,
            "progress": progress,
            "total": total,
            "message": message,
        }
        await self.notify("notifications/progress", {k: v for k, v in told.items() if v is not None})

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        raise NoBackChannelError(method)
