"""The body of an MCP server's HTTP response, handed to the SDK one whole and admitted message at a time."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from functools import partial

import httpx2

from toolwire.client.budget import AnswerBudget, Share
from toolwire.core.errors import Failure, failure
from toolwire.core.large import LARGE_BYTES
from toolwire.sources.mcp.exchange import McpExchange
from toolwire.sources.mcp.intake import Intake, Throttle

_EVENT_END = re.compile(rb"\n\r?\n|\r\r")
_FIELD = re.compile(rb"(?m)^(?:id|retry|event):[^\n]{0,1000}$")


class BoundedBody(httpx2.AsyncByteStream):
    """It is unpacked here, since the limits are on what it unpacks to."""

    def __init__(
        self,
        response: httpx2.Response,
        exchange: McpExchange,
        intake: Intake,
        budget: AnswerBudget,
        on_close: Callable[[], None],
    ) -> None:
        self._packed = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        self._has_events = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")
        self._exchange = exchange
        self._intake = intake
        self._share = Share(budget)
        self._budget = budget
        self._on_close = on_close

    async def __aiter__(self) -> AsyncIterator[bytes]:
        throttle = Throttle()
        try:
            async with aclosing(self._pieces()) as pieces:
                async for piece in pieces:
                    if admitted := await self._admitted(piece, throttle):
                        yield admitted
        except Failure as refusal:
            self._exchange.refusal = refusal
            raise httpx2.SSEError(
                str(refusal)
            ) from None  # the one error after which the SDK tries no resumption
        finally:
            self._release()

    async def aclose(self) -> None:
        self._release()
        self._on_close()
        await self._packed.aclose()

    async def _pieces(self) -> AsyncGenerator[bytes]:
        """Each event of a stream, or else the whole body."""
        waiting = bytearray()
        async for chunk in self._packed.aiter_bytes():
            searched = max(0, len(waiting) - 2)
            waiting += chunk
            await self._share.grow(len(chunk))
            while self._has_events and (end := _EVENT_END.search(waiting, searched)):
                event, searched = bytes(memoryview(waiting)[: end.end()]), 0
                del waiting[: len(event)]
                yield event
                self._release()
            if len(waiting) > self._intake.max_bytes:
                raise _refusal(self._intake.too_large)
            await asyncio.sleep(0)
        if not self._has_events:
            body, waiting = bytes(waiting), bytearray()
            yield body

    async def _admitted(self, piece: bytes, throttle: Throttle) -> bytes:
        began = time.monotonic()
        admitted = await self._budget.parse(piece, partial(self._judge, piece))
        if self._has_events:
            await throttle.worked_since(began)
        if len(admitted) > LARGE_BYTES:
            await self._intake.turn_to_parse()
        return admitted

    def _judge(self, piece: bytes) -> bytes:
        """Raises `Failure`. An event comes back with its data on one line, and without comments."""
        fields, message = _read_event(piece) if self._has_events else ([], piece)
        if self._has_events and message and self._intake.is_dropped(message):
            message = b""
        if excess := self._intake.excess(message):
            raise _refusal(excess)
        self._exchange.body = message or self._exchange.body
        message = self._exchange.set_aside(message)
        if not self._has_events:
            return message
        return (
            b"".join((*(field + b"\n" for field in fields), b"data:", message, b"\n\n"))
            if fields or message
            else b""
        )

    def _release(self) -> None:
        self._budget.release(self._share)
        self._share.size = 0


def _read_event(event: bytes) -> tuple[list[bytes], bytes]:
    """The fields other than data, and the data. It makes no object for a line, since there may be millions."""
    lines = b"\n" + event.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # JSON allows no raw line break within a string, so the lines of the data may be joined by a space.
    before, _, rest = lines.partition(b"\ndata:")
    data, _, after = rest.replace(b"\ndata:", b" ").partition(b"\n")
    return _FIELD.findall(before[-10_000:] + b"\n" + after[:10_000]), data.strip()


def _refusal(sentence: str) -> Failure:
    return failure("invalid_output", sentence, executed="unknown")
