"""The MCP methods of a service, for both generations of the protocol and both transports."""

import logging
from collections.abc import Mapping
from importlib import metadata
from typing import Any, TypeAlias

from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.server.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import CallToolRequestParams, PaginatedRequestParams, SubscriptionsListenRequestParams
from mcp_types.methods import serialize_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Raw
from pydantic import ValidationError

from toolwire.core import messages
from toolwire.core.errors import Failure
from toolwire.core.result import Result
from toolwire.core.values import JsonObject, shorten
from toolwire.server.http import read_trace_headers
from toolwire.server.mcp.progress import Progress
from toolwire.server.mcp.tools import Tools
from toolwire.server.mcp.turn import Turn
from toolwire.service.service import Service
from toolwire.wire import mcp_server

logger = logging.getLogger("toolwire")

_Context: TypeAlias = ServerRequestContext[Any, Any]


class Methods:
    """Holds nothing of any client, so any process can answer any request."""

    def __init__(self, service: Service) -> None:
        self.tools = Tools(service)
        self._service = service
        server = self._server = Server[Any](service.name, version=metadata.version("toolwire"))
        server.middleware.clear()  # the pipeline traces calls, whatever their entrance
        server.add_request_handler("tools/list", PaginatedRequestParams, self._list)
        server.add_request_handler("tools/call", CallToolRequestParams, self._call)
        server.add_request_handler("subscriptions/listen", SubscriptionsListenRequestParams, self._listen)
        self._greeting = server.create_initialization_options(NotificationOptions(tools_changed=True))

    async def answer(self, turn: Turn, version: str) -> JsonObject:
        """The JSON-RPC answer to a request in this version of the protocol."""
        connection = Connection.from_envelope(version, None, None)
        runner = ServerRunner(self._server, connection, None, init_options=self._greeting)
        try:
            result = await runner.on_request(turn, turn.method, turn.params)
        except Failure as refusal:
            return error_answer(turn.request_id, mcp_server.refusal_error(refusal))
        except Exception as error:
            return error_answer(turn.request_id, modern_error_data(error).model_dump(exclude_none=True))
        if turn.method == "tools/list":  # added encoded, or the SDK would rebuild every tool for every list
            session_id = mcp_server.read_session_id(turn.params, turn.peer.session_id)
            result["tools"] = Raw(self.tools.array(turn.peer.caller, session_id))
        return {"jsonrpc": "2.0", "id": turn.request_id, "result": result}

    async def answer_stateless(self, turn: Turn, headers: Mapping[str, str] | None = None) -> JsonObject:
        """The answer to a request that states its own version, as they do from 2026-07-28 on."""
        route = classify_inbound_request({"method": turn.method, "params": turn.params}, headers=headers)
        if isinstance(route, InboundLadderRejection):
            data = {} if route.data is None else {"data": route.data}
            return error_answer(turn.request_id, {"code": route.code, "message": route.message, **data})
        return await self.answer(turn, route.protocol_version)

    async def _list(self, ctx: _Context, params: PaginatedRequestParams) -> JsonObject:
        return _complete({"tools": []}, ctx.protocol_version, ttlMs=0, cacheScope="private")

    async def _call(self, ctx: _Context, params: CallToolRequestParams) -> JsonObject:
        try:
            result = await self._invoke(self.tools.own_name(params.name), _turn_of(ctx))
        except Failure as refusal:  # as a result, so that the model reads when to try again
            result = refusal.result()
        if result.replayed:
            result = self.tools.as_listed(result)
        written = mcp_server.write_result(result)
        if result.content:
            written["content"] = [
                _sendable(block, result, ctx.protocol_version) for block in written["content"]
            ]
        return _complete(written, ctx.protocol_version)

    async def _invoke(self, tool: str, turn: Turn) -> Result:
        request = mcp_server.read_call(tool, turn.arguments, turn.params, turn.peer.session_id)
        if request.trace_parent is None and b"traceparent" in turn.peer.headers:
            request.trace_parent = read_trace_headers(turn.peer.scope)
        request.delivery, request.is_large = turn.delivery, turn.is_large
        invoke = self._service.invoke
        if turn.progress_token is None:
            [result] = await invoke(request, turn.peer.caller)
        else:
            progress = Progress()
            request.on_progress = progress.report
            [result] = await progress.during(invoke(request, turn.peer.caller), turn.progress)
        return result

    async def _listen(self, ctx: _Context, params: SubscriptionsListenRequestParams) -> JsonObject:
        turn = _turn_of(ctx)
        tagged = {"_meta": {SUBSCRIPTION_ID_META_KEY: turn.request_id}}
        honoured = {"toolsListChanged": True} if params.notifications.tools_list_changed else {}
        with turn.peer.changes() as changes:
            await turn.notify(
                "notifications/subscriptions/acknowledged", tagged | {"notifications": honoured}
            )
            async for _ in changes:
                if honoured:
                    await turn.notify("notifications/tools/list_changed", tagged)
        return _complete(tagged, ctx.protocol_version)


def error_answer(request_id: str | int | None, error: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def _turn_of(ctx: _Context) -> Turn:
    assert isinstance(ctx.request, Turn)
    return ctx.request


def _complete(result: JsonObject, version: str, **newer_fields: object) -> JsonObject:
    is_modern = version in MODERN_PROTOCOL_VERSIONS
    return {**result, "resultType": "complete", **newer_fields} if is_modern else result


def _sendable(block: JsonObject, result: Result, version: str) -> JsonObject:
    """The tool has run, so one bad block must not cost the caller the whole result."""
    try:
        serialize_server_result("tools/call", version, _complete({"content": [block]}, version))
    except ValidationError:
        kind = shorten(repr(block["type"]), 50)
        logger.warning("Tool %r returned a block of type %s that is not valid MCP.", result.tool_id, kind)
        return mcp_server.text_block(messages.text("mcp.invalid_block", kind=kind))
    return mcp_server.block_for(version, block)
