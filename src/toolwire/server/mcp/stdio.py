"""MCP over standard input and output."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from mcp_types import DEFAULT_NEGOTIATED_VERSION

from toolwire.core import messages
from toolwire.core.call import new_id
from toolwire.core.caller import Caller
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.server.authenticator import Authenticator
from toolwire.server.bodies import checked_values
from toolwire.server.http import Disconnected
from toolwire.server.mcp.methods import Methods, error_answer
from toolwire.server.mcp.peer import Peer
from toolwire.server.mcp.pipes import Pipes
from toolwire.server.mcp.turn import LIST_CHANGED, Turn
from toolwire.server.stdio import Streams
from toolwire.server.stopping import Stopping
from toolwire.service.service import Service
from toolwire.wire import mcp_server
from toolwire.wire.message import check_nesting

logger = logging.getLogger("toolwire")

# Input that is piped in ends sooner than this after its last request, and its sender still reads the answers.
_PIPED_SECONDS = 0.1


async def serve_stdio(service: Service, streams: Streams, *, key: str | None, no_auth: bool) -> None:
    """Serve one local client, which has `key` or is anonymous, until its input and all its calls end."""
    client = _Client(service, key, no_auth)
    try:
        await client.authenticate()
    except Failure as refusal:
        cause = refusal.detail.error_msg.replace(": send it as Authorization: Bearer KEY", "")
        raise ConfigError(f"Set TOOLWIRE_KEY to a key of this service. {cause}") from None
    pipes = Pipes(streams, service.limits.body_bytes)
    try:
        with _on_sigterm(pipes.end_input):
            await _Conversation(service, client, pipes).run()
            await service.drain()
    finally:
        pipes.close()


@contextmanager
def _on_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    """Clients send it soon after they close the input, and it must not tear a running write."""
    loop = asyncio.get_running_loop()
    previous = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stop))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Client:
    def __init__(self, service: Service, key: str | None, no_auth: bool) -> None:
        self.stopping = Stopping()
        self._authenticator = Authenticator(service, no_auth=no_auth)
        self._key = key and key.encode(errors="replace").strip()

    async def authenticate(self) -> Peer:
        return Peer(self._authenticator, self.stopping, await self._find_caller(), self._find_caller)

    async def _find_caller(self) -> Caller:
        if self._key:
            return await self._authenticator.caller_with_key(self._key)
        return self._authenticator.caller_without_key(is_from_here=True)


class _Conversation:
    def __init__(self, service: Service, client: _Client, pipes: Pipes) -> None:
        self._limits = service.limits
        self._client = client
        self._pipes = pipes
        self._methods = Methods(service)
        self._tasks = asyncio.TaskGroup()
        self._running: dict[asyncio.Task[None], str | int] = {}
        self._version: str = DEFAULT_NEGOTIATED_VERSION
        self._session_id = ""
        self._input_ended_at = 0.0

    async def run(self) -> None:
        async with self._tasks:
            while line := await self._pipes.read():
                if not line.isspace():
                    await self._take(line)
            self._input_ended_at = time.monotonic()
            self._client.stopping.begin()

    async def _take(self, line: bytes) -> None:
        request_id = None
        try:
            if len(line.rstrip(b"\r\n")) > (limit := self._limits.body_bytes):
                raise failure("too_large", messages.text("mcp.too_large", limit=limit))
            checked_values(line, self._limits)
            message = mcp_server.read(line, self._limits.nesting)
            params = message.params or {}
            if message.method is None or message.id is msgspec.UNSET:
                if message.method == "notifications/cancelled":
                    self._cancel(params.get("requestId"))
                return
            request_id = message.id
            check_nesting(list(params.values()), line, self._limits.nesting)
            turn = Turn(
                await self._client.authenticate(), request_id, message.method, params, self._pipes.write
            )
        except Failure as refusal:
            if request_id is None:  # the client cannot tell which request this is about
                logger.warning("A message on standard input is refused. %s", refusal)
            await self._pipes.write(error_answer(request_id, mcp_server.refusal_error(refusal)))
            return
        if turn.method == "initialize":
            await self._initialize(turn)
        else:
            turn.peer.session_id = self._session_id
            task = self._tasks.create_task(self._answer(turn, time.monotonic()))
            self._running[task] = turn.request_id
            task.add_done_callback(self._running.pop)

    async def _initialize(self, turn: Turn) -> None:
        answer = await self._methods.answer(turn, self._version)
        await self._pipes.write(answer)
        if "result" in answer:
            self._version = answer["result"]["protocolVersion"]
            if not self._session_id:
                self._session_id = new_id()
                self._tasks.create_task(self._announce(turn.peer))

    async def _answer(self, turn: Turn, received_at: float) -> None:
        with suppress(Disconnected), turn.delivery:
            if turn.states_version:
                await self._pipes.write(await self._methods.answer_stateless(turn))
            else:
                await self._pipes.write(await self._methods.answer(turn, self._version))
            # A client that closes our input while it waits has given up, though it may still drain our output.
            if self._pipes.is_output_closed or self._input_ended_at - received_at > _PIPED_SECONDS:
                raise Disconnected

    async def _announce(self, peer: Peer) -> None:
        with peer.changes() as changes:
            async for _ in changes:
                await self._pipes.write(LIST_CHANGED)

    def _cancel(self, request_id: object) -> None:
        for task, its_id in self._running.items():
            if its_id == request_id:
                task.cancel()
