"""Resending, within one deadline, only what is safe to resend."""

import asyncio
import random
import time
from collections.abc import Sequence

import msgspec

from toolwire.client.link import Link
from toolwire.core.call import Call, Request
from toolwire.core.errors import Failure
from toolwire.core.outcomes import is_safe_to_resend
from toolwire.core.result import Executed, Result
from toolwire.core.tool import Effect
from toolwire.core.toolset import IDEMPOTENCY

# The service's own answer at a deadline says more than our giving up would, so we wait a little longer.
_ANSWER_MARGIN = 0.5
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0
_SHORTEST_ATTEMPT = 0.05
# For a call that is in doubt these may still bring the answer, so they are tried until the deadline.
_PASSING = frozenset(
    {"in_progress", "connection_lost", "unreachable", "store_unavailable", "overloaded", "rate_limited"}
)


class Attempts:
    """The attempts at one message. A resent batch is whole, so its items keep their indices and keys."""

    def __init__(self, link: Link, request: Request, effects: Sequence[Effect], seconds: float) -> None:
        self._link = link
        self._request = request
        self._effects = effects
        self._deadline = time.monotonic() + seconds
        self._store_id = link.store_id
        self._is_guarded = IDEMPOTENCY in link.features
        self._results: list[Result] = []
        self._may_have_run = [False] * len(effects)

    async def run(self, retries: int) -> list[Result]:
        await self._attempt(self._request)
        failures = 0
        while waiting := self._worth_resending():
            failures += 1
            errors = [error for index in waiting if (error := self._results[index].error)]
            in_doubt = any(self._may_have_run[at] and self._effects[at] == "write" for at in waiting)
            is_patient = retries > 0 and in_doubt and all(error.reason in _PASSING for error in errors)
            pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
            pause = max(pause, *(error.retry_after or 0 for error in errors))
            left = self._deadline - time.monotonic() - pause
            if (failures > retries and not is_patient) or left < _SHORTEST_ATTEMPT:
                break
            await asyncio.sleep(pause)
            await self._attempt(self._resend(left))
        return self._results

    def _resend(self, left: float) -> Request:
        calls = [
            msgspec.structs.replace(call, timeout=min(call.timeout or left, left))
            for call in self._request.calls
        ]
        store_id = self._store_id if any(self._may_have_run) else None
        return msgspec.structs.replace(self._request, calls=calls, store_id=store_id)

    async def _attempt(self, request: Request) -> None:
        if not any(self._may_have_run):
            self._store_id = self._link.store_id
            self._is_guarded = IDEMPOTENCY in self._link.features
        try:
            results = await self._link.toolset.invoke(
                request, self._deadline - time.monotonic() + _ANSWER_MARGIN
            )
        except Failure as unanswered:  # a service judges its own answers, and the lack of one is judged here
            results = [
                unanswered.judged(effect, is_keyed=self._is_keyed(call)).result(call.tool, call.request_id)
                for call, effect in zip(request.calls, self._effects, strict=True)
            ]
        earlier, self._results = self._results, results
        for index, result in enumerate(results):
            if not self._may_have_run[index]:
                self._may_have_run[index] = result.error is None or result.error.executed != "no"
            elif self._is_final(earlier[index]):
                results[index] = earlier[index]
            elif result.error is not None:
                result.error = Failure(result.code, result.error).after_doubt().detail

    def _is_keyed(self, call: Call) -> bool:
        return self._is_guarded and call.idempotency_key is not None

    @staticmethod
    def _is_final(result: Result) -> bool:
        return result.error is None or not (
            result.error.retryable or result.error.reason == "dependency_failed"
        )

    def _worth_resending(self) -> list[int]:
        """The items that may yet succeed. Empty unless sending the whole batch again is safe for every item."""
        waiting = [
            index
            for index, one in enumerate(self._results)
            if one.error and one.error.retryable and one.error.reason != "deadline"  # its own time is up
        ]
        if not waiting:
            return []
        for index, result in enumerate(self._results):
            executed: Executed = "unknown" if self._may_have_run[index] else "no"
            is_keyed = self._is_keyed(self._request.calls[index])
            if not is_safe_to_resend(executed, self._effects[index], is_keyed=is_keyed):
                return []
            is_change = self._effects[index] != "read"
            if is_change and index > waiting[0] and result.success and not self._request.parallel:
                return []  # what comes before it would now run after it
        return waiting
