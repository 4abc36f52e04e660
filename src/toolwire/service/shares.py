"""What one caller, and one request, may take of a process, so that none of them can stop the others."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import msgspec

from toolwire.core import messages
from toolwire.core.caller import Caller
from toolwire.core.errors import Failure, failure

Arguments = TypeVarTuple("Arguments")
Value = TypeVar("Value")

_MAX_BUCKETS = 100_000
_TOOLS_AT_THE_LIMIT = 4
_RESERVED_CALLS = 16
_TURN_SECONDS = 0.05
_LONGEST_PAUSE = 0.1


class Rates:
    """Each caller's rate: a token bucket for each name."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}
        """When each bucket will be full again."""

    def spend(self, caller: Caller, calls: int) -> None:
        """Raises `Failure`. A full bucket admits any batch, and the caller then waits off the debt."""
        if caller.rate is None:
            return
        now = time.monotonic()
        cost = calls * caller.rate_period / caller.rate
        debt = max(self._full_at.get(caller.name, now) - now, 0.0)
        wait = debt - max(caller.rate_period - cost, 0.0)
        if wait > 1e-6:
            message = messages.text(
                "call.rate_limited", caller=caller.name, rate=caller.rate, seconds=caller.rate_period
            )
            raise failure("rate_limited", message, retry_after=round(wait + 0.0005, 3))
        if len(self._full_at) >= _MAX_BUCKETS:
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
        self._full_at[caller.name] = now + debt + cost


class CallsInFlight:
    """Counted for each caller and tool, so that calls which hang get only their own kind refused.

    A backend that hangs takes all its tools with it. So a caller that has four times the limit in flight keeps
    only a small reserve for each tool.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_tool: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._by_caller: Counter[str] = Counter()

    def refusal(self, caller: str, tool_id: str) -> Failure | None:
        """Why one more such call cannot be taken, if it cannot."""
        count = self._by_tool[tool_id].get(caller, 0)
        if count >= self._limit:
            message = messages.text("call.overloaded", caller=caller, tool=tool_id, limit=self._limit)
        elif count >= _RESERVED_CALLS and self._by_caller[caller] >= _TOOLS_AT_THE_LIMIT * self._limit:
            message = messages.text(
                "call.caller_overloaded", caller=caller, limit=_TOOLS_AT_THE_LIMIT * self._limit
            )
        else:
            return None
        return failure("overloaded", message, retry_after=0.5)

    def count(self, caller: str, tool_id: str, change: int) -> None:
        for counts in (self._by_tool[tool_id], self._by_caller):
            if count := counts.get(caller, 0) + change:
                counts[caller] = count
            else:
                counts.pop(caller)


class Pace(msgspec.Struct):
    """Keeps one request from holding the event loop. Its calls ask `is_due` between their stages.

    Yielding once would not do: another request needs several turns of the loop, and would wait for a stage in each.
    So a request that has had a long turn pauses for long enough to let others finish.
    """

    loop: asyncio.AbstractEventLoop
    _one_at_a_time: asyncio.Lock | None = None
    _turn_began: float = 0.0
    _resume_at: float = 0.0

    def is_due(self) -> bool:
        """Whether to `pause` now."""
        now = time.monotonic()
        if not self._turn_began:
            self._turn_began = now
            self.loop.call_soon(self._end_turn)
        elif now - self._turn_began > _TURN_SECONDS:
            self._resume_at = now + min((now - self._turn_began) / 5, _LONGEST_PAUSE)
            self._turn_began = now
        return now < self._resume_at

    async def pause(self) -> None:
        while self.is_due():  # another call of the batch may have woken first, and had a long turn
            await asyncio.sleep(self._resume_at - time.monotonic())

    async def off_loop(self, stage: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
        """Run a stage on a thread. A batch gets one thread, since each more takes the interpreter from the loop."""
        self._one_at_a_time = self._one_at_a_time or asyncio.Lock()
        async with self._one_at_a_time:
            return await asyncio.to_thread(stage, *arguments)

    def _end_turn(self) -> None:
        self._turn_began = 0.0
