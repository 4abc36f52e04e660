"""What one caller may take of a process, so that it cannot stop the others."""

import time

from toolwire.core import messages
from toolwire.core.caller import Caller
from toolwire.core.errors import Failure, failure

_MAX_BUCKETS = 100_000
_TOOLS_AT_THE_LIMIT = 4
_RESERVED_CALLS = 16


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
        self._counts: dict[tuple[str, str], int] = {}

    def refusal(self, caller: str, tool_id: str) -> Failure | None:
        """Why one more such call cannot be taken, if it cannot."""
        count, limit_in_all = self._counts.get((caller, tool_id), 0), _TOOLS_AT_THE_LIMIT * self._limit
        if count >= self._limit:
            message = messages.text("call.overloaded", caller=caller, tool=tool_id, limit=self._limit)
        elif count >= _RESERVED_CALLS and self._total_of(caller) >= limit_in_all:
            message = messages.text("call.caller_overloaded", caller=caller, limit=limit_in_all)
        else:
            return None
        return failure("overloaded", message, retry_after=0.5)

    def count(self, caller: str, tool_id: str, change: int) -> None:
        if count := self._counts.pop((caller, tool_id), 0) + change:
            self._counts[caller, tool_id] = count

    def _total_of(self, caller: str) -> int:
        return sum(count for (name, _), count in self._counts.copy().items() if name == caller)
