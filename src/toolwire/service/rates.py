"""Each caller's rate: a token bucket per name, in this process."""

import time

from toolwire.core import messages
from toolwire.core.caller import Caller
from toolwire.core.errors import failure

_MAX_BUCKETS = 100_000


class Rates:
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
