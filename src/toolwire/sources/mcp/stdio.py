"""An MCP server that is a child process.

The SDK's own transport tells neither how a process ended nor when, reads lines of any length, and leaves the
process running if the gateway is killed. So POSIX systems get this one.
"""

import asyncio
import re
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import cast

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import ConnectionClosedError
from mcp.client import Transport
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.shared.message import SessionMessage
from mcp.types import (
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)
from pydantic_core import from_json

from toolwire.core import messages
from toolwire.core.errors import ConfigError
from toolwire.core.large import LARGE_BYTES, off_loop
from toolwire.core.limits import Limits
from toolwire.sources.mcp.child import Child, spawn
from toolwire.sources.mcp.connection import Unusable
from toolwire.sources.mcp.exchange import McpExchange, restore_digits
from toolwire.sources.mcp.intake import OutputLog, Throttle
from toolwire.sources.mcp.source import McpSource
from toolwire.sources.redaction import Redactor

_CHUNK = 2**16
_MOST_MENDED = 10_000
_ID_FIRST = re.compile(rb'\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+),\s*"(?:jsonrpc|result|error)"')
_ID_LAST = re.compile(rb'"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2.0")?\s*\}\s*$')
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_LONE_SURROGATE = re.compile(
    rb"\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\ud)[c-f]\w\w)", re.IGNORECASE
)


class StdioSource(McpSource):
    handshake_seconds = 120.0  # `npx -y` and `uvx` may download first

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path,
        limits: Limits,
        redactor: Redactor,
    ) -> None:
        super().__init__(name, limits, redactor)
        if not command:
            raise ConfigError(f"The command of {name} is empty.")
        self._command = command
        self._env = env
        self._cwd = cwd
        self._ending = ""
        self._output = OutputLog(name, redactor)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Transport]:
        self._ending = ""
        self._output.forget()
        if sys.platform == "win32":
            # There the SDK's transport holds the processes in a job object, which dies with the gateway.
            program, *arguments = self._command
            yield stdio_client(
                StdioServerParameters(command=program, args=arguments, env={**self._env}, cwd=self._cwd)
            )
            return
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()
        pumps: list[asyncio.Task[None]] = []
        try:
            async with spawn(self._command, {**get_default_environment(), **self._env}, self._cwd) as child:
                work = (self._receive(child, arrived), _send(leaving, child), self._relay_stderr(child))
                pumps += map(asyncio.create_task, work)
                with incoming, outgoing:
                    yield cast(Transport, nullcontext((incoming, outgoing)))
        finally:
            if pumps:
                await asyncio.wait(pumps, timeout=1)  # for its last words
                self._ending = (
                    child.ending.result() if child.ending.done() and not child.ending.cancelled() else ""
                )
            for pump in pumps:
                pump.cancel()

    def _explain(self, error: Exception, exchange: McpExchange) -> str | None:
        if isinstance(error, ConnectionClosedError):
            cause = self._redactor.line(self._ending) or "closed its output, or was killed"
        elif isinstance(error, Unusable):
            cause = str(error)
        else:
            return None
        last_lines = self._output.last_lines()
        return f"{cause}. Its last output: {' | '.join(last_lines)}" if last_lines else cause

    async def _receive(self, child: Child, arrived: ObjectSendStream[SessionMessage]) -> None:
        throttle = Throttle()
        async with arrived:
            async for line, is_whole in _lines(child.stdout, self._intake.max_bytes):
                began, read = time.monotonic(), partial(self._read, line, is_whole)
                if message := await off_loop(read) if len(line) > LARGE_BYTES else read():
                    handed = time.monotonic()
                    with suppress(anyio.BrokenResourceError):  # read on, or a stopping server could block
                        await arrived.send(SessionMessage(message))
                    began += time.monotonic() - handed
                await throttle.worked_since(began)
            self._disconnect()

    def _read(self, line: bytes, is_whole: bool) -> JSONRPCMessage | None:
        line, has_end = line.removesuffix(b"\n"), line.endswith(b"\n")
        # A BOM, or a `print` with no line end, comes before the message on its line.
        start = max(0, line.find(b"{"))
        text = line[start:]
        if b'"jsonrpc"' not in text:
            self._output.add(line)
            return None
        if self._intake.is_dropped(text):
            return None
        excess = self._intake.excess(text) if is_whole else self._intake.too_large
        if excess is None:
            with suppress(ValueError):
                message = _parse(text)
                self._output.add(line[:start])
                return message
        # A server that dies amid its answer leaves a last line with no end. The call is then lost, not answered.
        if has_end and (found := _ID_FIRST.match(text) or _ID_LAST.search(text[-200:])):
            error = ErrorData(code=PARSE_ERROR, message=excess or messages.text("source.mcp_not_json_rpc"))
            return JSONRPCError(jsonrpc="2.0", id=int(found[1][:20]), error=error)
        self._output.add(line)
        return None

    async def _relay_stderr(self, child: Child) -> None:
        throttle = Throttle()
        async for line, _ in _lines(child.stderr, _CHUNK):
            began = time.monotonic()
            self._output.add(line.removesuffix(b"\n"))
            await throttle.worked_since(began)


def _parse(text: bytes) -> JSONRPCMessage:
    """Raises `ValueError`."""
    try:
        value = from_json(text)
    except ValueError:
        value = from_json(text := _well_formed(text))
    # From text, pydantic would build the whole value once for each kind of message.
    message = jsonrpc_message_adapter.validate_python(value, by_name=False)
    if isinstance(message, JSONRPCResponse):
        restore_digits(message.result, text)
    return message


def _well_formed(line: bytes) -> bytes:
    """JavaScript that cuts a text short may cut an emoji in two, and the SDK refuses the half that is left."""
    # With each escaped backslash spelled otherwise, every backslash that remains begins an escape.
    if _SURROGATE.search(line):
        line = line.replace(b"\\\\", b"\0\0")
        line = _LONE_SURROGATE.sub("\ufffd".encode(), line, count=_MOST_MENDED).replace(b"\0\0", b"\\\\")
    return line.decode(errors="replace").encode()


async def _send(leaving: ObjectReceiveStream[SessionMessage], child: Child) -> None:
    with suppress(OSError, RuntimeError):  # the pipe is closed, as asyncio and uvloop say it
        async with leaving:
            async for outgoing in leaving:
                child.stdin.write(
                    outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )
                await child.stdin.drain()


async def _lines(stream: asyncio.StreamReader, max_bytes: int) -> AsyncIterator[tuple[bytes, bool]]:
    """Each line with its end, and whether it is whole. One that is too long loses its middle."""
    line, is_whole = bytearray(), True
    while chunk := await stream.read(_CHUNK):
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            whole, line = b"".join((line, ending, b"\n")), bytearray()
            yield whole, is_whole
            is_whole = True
        line += rest
        if len(line) > max_bytes:
            del line[_CHUNK // 2 : -_CHUNK // 2]
            is_whole = False
    if line:
        yield bytes(line), is_whole
