"""How much of what an MCP server sends is taken in, so that no server can hold up the gateway or fill its memory."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress

import msgspec

from toolwire.client.budget import require_few_values
from toolwire.core import messages
from toolwire.core.errors import Failure
from toolwire.core.limits import MIB, Limits
from toolwire.core.values import shorten
from toolwire.sources.redaction import Redactor

logger = logging.getLogger("toolwire")

LINES_A_SECOND = 100
NOTIFICATIONS_A_SECOND = 200
REQUESTS_A_SECOND = 5
UNASKED_BYTES = 64 * 1024
"""Of one line of output, notification or request."""

_BURST_SECONDS = 10
_BYTES_PER_LINE = 256
_LAST_LINES = 8
_SLICE_SECONDS = 0.01


class Allowance:
    """So many things a second, and a burst of ten seconds' worth. The log says when some are dropped."""

    def __init__(self, source: str, things: str, per_second: int) -> None:
        self._source = source
        self._things = things
        self._per_second = per_second
        self._left = self._most = float(per_second * _BURST_SECONDS)
        self._counted = time.monotonic()
        self._next_warning = 0.0

    def take(self, count: int = 1) -> bool:
        now = time.monotonic()
        self._left, self._counted = (
            min(self._most, self._left + (now - self._counted) * self._per_second),
            now,
        )
        if self._left >= 1:
            self._left -= count
            return True
        if now >= self._next_warning:
            self._next_warning = now + _BURST_SECONDS
            notice = "Source %s sends more than the limit of %d %s a second. The rest are dropped."
            logger.warning(notice, self._source, self._per_second, self._things)
        return False


class Throttle:
    """Makes a reader rest for as long as it has worked, since a peer that never pauses would get the whole loop."""

    def __init__(self) -> None:
        self._worked = 0.0

    async def worked_since(self, began: float) -> None:
        self._worked += time.monotonic() - began
        if self._worked > _SLICE_SECONDS:
            rest, self._worked = self._worked, 0.0
            await asyncio.sleep(rest)


class _Heading(msgspec.Struct):
    method: str | None = None
    id: int | str | None = None


_read_heading = msgspec.json.Decoder(_Heading).decode


class Intake:
    """Judges each message of one server before it is parsed."""

    def __init__(self, source: str, limits: Limits) -> None:
        # Results often come twice, as a value and as escaped text. The pipeline applies the exact limit.
        self.max_bytes = 4 * limits.result_bytes + MIB
        self._result_bytes = limits.result_bytes
        self.too_large = messages.text("source.mcp_too_large", limit=self.max_bytes)
        self._notifications = Allowance(source, "notifications", NOTIFICATIONS_A_SECOND)
        self._others = Allowance(source, "requests or unreadable messages", REQUESTS_A_SECOND)
        self._turn = asyncio.Lock()
        self._rest_ends = 0.0

    def excess(self, message: bytes) -> str | None:
        """A sentence that names the limit which `message` is past, if any."""
        if len(message) > self.max_bytes:
            return self.too_large
        try:
            require_few_values(message, self._result_bytes)
        except Failure as refusal:
            return refusal.detail.error_msg
        return None

    def is_dropped(self, message: bytes) -> bool:
        """Whether it is no answer, and one too many. A lost notice of a change is made up for by polling."""
        heading = _Heading()
        if b'"method"' in message:
            with suppress(ValueError, RecursionError):
                heading = _read_heading(message)
        if heading.method is None and (b'"result"' in message or b'"error"' in message):
            return False
        is_notification = heading.method is not None and heading.id is None
        return (
            not (self._notifications if is_notification else self._others).take()
            or len(message) > UNASKED_BYTES
        )

    async def turn_to_parse(self) -> None:
        """For a large message that is parsed on the loop right after this. Each leaves the loop as long as it took."""
        async with self._turn:
            await asyncio.sleep(0)  # the one before is parsed and timed meanwhile
            await asyncio.sleep(self._rest_ends - time.monotonic())
            asyncio.get_running_loop().call_soon(self._note_parsed, time.monotonic())

    def _note_parsed(self, began: float) -> None:
        self._rest_ends = 2 * time.monotonic() - began


class OutputLog:
    """What a server prints that is not MCP."""

    def __init__(self, source: str, redactor: Redactor) -> None:
        self._source = source
        self._redactor = redactor
        self._allowance = Allowance(source, "lines of output", LINES_A_SECOND)
        self._last_lines: deque[bytes] = deque(maxlen=_LAST_LINES)

    def add(self, line: bytes) -> None:
        if not (line := line[:UNASKED_BYTES].removeprefix(b"\xef\xbb\xbf").strip()):
            return
        self._last_lines.append(line)
        if self._allowance.take(1 + len(line) // _BYTES_PER_LINE):
            logger.info("Source %s says: %s", self._source, self._shown(line))

    def last_lines(self) -> list[str]:
        """They are kept also when the log drops them, since they often say why a server has died."""
        return [shorten(self._shown(line), 300) for line in self._last_lines.copy()]

    def forget(self) -> None:
        self._last_lines.clear()

    def _shown(self, line: bytes) -> str:
        return self._redactor.line(line.decode(errors="replace"))
