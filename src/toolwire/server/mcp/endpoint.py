"""MCP over streamable HTTP."""

from contextlib import suppress

import msgspec
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, find_duplicated_routing_header
from mcp_types import DEFAULT_NEGOTIATED_VERSION
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from toolwire.core import messages
from toolwire.core.call import new_id
from toolwire.core.values import JsonObject, encode
from toolwire.server.bodies import Body
from toolwire.server.disconnect import while_connected
from toolwire.server.events import EventStream
from toolwire.server.http import Disconnected, HttpFailure, Receive, Send, respond, respond_empty
from toolwire.server.mcp.methods import Methods
from toolwire.server.mcp.peer import Peer
from toolwire.server.mcp.sessions import Sessions, open_session, opened_with
from toolwire.server.mcp.turn import LIST_CHANGED, Turn, request_name
from toolwire.service.service import Service
from toolwire.wire import mcp_server
from toolwire.wire.message import check_nesting

_SESSION = b"mcp-session-id"


class Endpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._methods = Methods(service)
        self._sessions = Sessions()

    async def handle(self, peer: Peer, body: Body, receive: Receive, send: Send) -> None:
        """Raises `Failure` to refuse the request whole."""
        method = peer.scope["method"]
        if _handshake_version(peer) is None and method != "POST":
            raise HttpFailure(405, messages.text("mcp.post_only"), (b"allow", b"POST"))
        events = EventStream(send)
        try:
            if method == "POST":
                await self._post(peer, body, receive, send, events)
            elif method == "GET":
                await while_connected(receive, self._announce(peer, events))
            else:
                if not self._join_session(peer):
                    raise HttpFailure(400, messages.text("mcp.session_to_end"))
                self._sessions.end(peer.session_id)
                await respond(send, b"{}")
        finally:
            events.release()

    async def _post(self, peer: Peer, body: Body, receive: Receive, send: Send, events: EventStream) -> None:
        message = await body.read(peer.headers, receive, _read_message)
        params = message.params or {}
        version = _handshake_version(peer)
        if version is not None and message.method != "initialize":
            self._join_session(peer)
        if message.method is None or message.id is msgspec.UNSET:
            if message.method == "notifications/cancelled" and peer.session_id:
                self._cancel(peer.session_id, params.get("requestId"))
            return await respond_empty(send, 202, (b"content-length", b"0"))
        if message.method == "subscriptions/listen":
            _require_events(peer)
        turn = Turn(peer, message.id, message.method, params, events.write if _takes_events(peer) else None)
        turn.is_large = body.is_large
        if version is None or turn.states_version:
            with turn.delivery:
                answer = await while_connected(receive, self._answer_stateless(turn), turn.delivery)
                status = (
                    ERROR_CODE_HTTP_STATUS.get(answer["error"]["code"], 200) if "error" in answer else 200
                )
                return await self._finish(answer, status, send, events)
        if turn.method == "initialize":
            return await self._initialize(turn, version, send)
        with suppress(Disconnected), turn.delivery:
            answered: JsonObject | None = None
            # Sending is outside this block, since a response that is cut off would end the client's whole session.
            with self._sessions.cancellable(peer.session_id, turn.request_id):
                answered = await while_connected(receive, self._methods.answer(turn, version), turn.delivery)
            if answered is None:
                raise Disconnected
            return await self._finish(answered, 200, send, events)
        return await events.end()  # a cancelled request has no answer

    def _cancel(self, session_id: str, request_id: object) -> None:
        """A request that is not here may be on another replica, or still on its way."""
        if not self._sessions.cancel(session_id, request_id):
            self._service.note_cancel(request_name(session_id, request_id))

    async def _answer_stateless(self, turn: Turn) -> JsonObject:
        pairs = [
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in turn.peer.scope["headers"]
        ]
        if repeated := find_duplicated_routing_header(pairs):
            raise HttpFailure(400, messages.text("mcp.header_repeated", header=repeated))
        return await self._methods.answer_stateless(turn, dict(pairs))

    async def _initialize(self, turn: Turn, version: str, send: Send) -> None:
        answer = await self._methods.answer(turn, version)
        caller = turn.peer.caller
        if "error" in answer:
            return await respond(send, encode(answer))
        session_id = open_session(caller, self._methods.tools.array(caller, ""))
        return await respond(send, encode(answer), 200, (_SESSION, session_id.encode()))

    @staticmethod
    async def _finish(answer: JsonObject, status: int, send: Send, events: EventStream) -> None:
        if not events.is_open:
            return await respond(send, encode(answer), status)
        await events.write(answer)
        return await events.end()

    async def _announce(self, peer: Peer, events: EventStream) -> None:
        """The stream on which a handshake client hears of changes, even of those made while it had none."""
        _require_events(peer)
        has_session = self._join_session(peer)
        with self._sessions.cancellable(peer.session_id, object()), peer.changes() as changes:
            await events.open()
            if b"last-event-id" in peer.headers or (
                has_session and not opened_with(peer.session_id, self._methods.tools.array(peer.caller, ""))
            ):
                await events.write(LIST_CHANGED, new_id())
            async for _ in changes:
                await events.write(LIST_CHANGED, new_id())
        await events.end()

    def _join_session(self, peer: Peer) -> bool:
        peer.session_id = peer.headers.get(_SESSION, b"").decode("latin-1")
        if peer.session_id:
            self._sessions.check(peer.session_id, peer.caller)
        return bool(peer.session_id)


def _read_message(body: bytes, nesting: int) -> mcp_server.Message:
    message = mcp_server.read(body, nesting)
    check_nesting(list((message.params or {}).values()), body, nesting)
    return message


def _handshake_version(peer: Peer) -> str | None:
    """`None` for any later or unknown version, which the SDK then accepts or refuses."""
    version = peer.headers.get(b"mcp-protocol-version", b"").decode("latin-1") or DEFAULT_NEGOTIATED_VERSION
    return version if version in HANDSHAKE_PROTOCOL_VERSIONS else None


def _takes_events(peer: Peer) -> bool:
    accepted = peer.headers.get(b"accept", b"*/*").lower()
    return b"text/event-stream" in accepted or b"*/*" in accepted or b"text/*" in accepted


def _require_events(peer: Peer) -> None:
    if not _takes_events(peer):
        raise HttpFailure(406, messages.text("mcp.accept_stream"))
