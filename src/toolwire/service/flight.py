"""One call under way: its answer, its deadline, and what becomes of the work when nobody waits."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from toolwire.core.call import Call, Parent, Request, ordered_id
from toolwire.core.caller import Caller
from toolwire.core.chain import Chained
from toolwire.core.context import Context
from toolwire.core.errors import Failure, failure
from toolwire.core.family import Family
from toolwire.core.limits import Limits
from toolwire.core.result import Correction, Result
from toolwire.core.values import JsonObject
from toolwire.service.served import Served
from toolwire.service.sweep import SWEEP_SECONDS, Sweep
from toolwire.store.claims import Claim


class Host(Protocol):
    """The pipeline, as its calls see it."""

    limits: Limits

    def record(self, flight: "Flight", result: Result) -> None: ...

    async def invoke(self, request: Request, caller: Caller) -> list[Result]: ...


@dataclass(slots=True, eq=False, repr=False)
class Flight:
    """The work runs in a task of its own, so the caller is answered on time whatever the tool does.

    A read is cancelled when its caller stops waiting. Anything else runs on for a grace: it is never torn.
    """

    call: Call
    request: Request
    caller: Caller
    _sweep: Sweep
    _host: Host
    chained: Chained
    task: asyncio.Task[None] = field(init=False)
    answer: asyncio.Future[Result] = field(init=False)
    request_id: str = field(init=False)
    started: float = field(default_factory=time.monotonic)
    corrections: list[Correction] = field(default_factory=list)
    family: Family[Served] | None = None
    """Set once the caller is authorised."""
    tool: Served | None = None
    claim: Claim | None = None
    context: Context | None = None
    """Set once the tool has been given the call."""
    arguments: JsonObject | None = None
    """As the tool got them."""
    logged_arguments: str = ""
    """Encoded before the tool runs, since it may change what it is given."""
    logged_repaired: str = ""
    expired: bool = False
    end_span: Callable[["Flight", Result], None] | None = None
    """Set while the call has an open span."""
    _timer: asyncio.TimerHandle | None = None

    def __post_init__(self) -> None:
        self.answer = self._sweep.loop.create_future()
        self.request_id = self.call.request_id or ordered_id()

    def watch(self, tool: Served) -> None:
        if self._timer is None and self._deadline(tool) - self.started > 4 * SWEEP_SECONDS:
            self._sweep.add(self, self._watch)
        else:
            self._watch()

    def begin(self, tool: Served) -> Context:
        deadline = self._deadline(tool)
        if self.answer.done() or time.monotonic() >= deadline:
            raise failure("deadline", "The deadline passed before the tool began.", executed="no")
        self.context = Context(self, deadline)
        self.watch(tool)
        return self.context

    async def nest(self, call: Call) -> Result:
        assert self.family is not None
        request = self.request
        parent = Parent(
            self.request_id, self.family.effect, request.parent.depth + 1 if request.parent else 1
        )
        nested = Request([call], request.session_id, request.trace_id, request.context, parent=parent)
        try:
            return (await self._host.invoke(nested.private_copy(self._host.limits), self.caller))[0]
        except Failure as refusal:
            return refusal.result(call.tool)

    def stamp(self, result: Result) -> Result:
        """A replayed result keeps the version that ran, and the repairs made then."""
        result.tool_id = self.family.id if self.family else self.call.tool
        result.request_id = self.request_id
        # Rounded up, because 0 means unmeasured.
        result.cost_time = int((time.monotonic() - self.started) * 1e6 + 1) / 1000
        if self.tool or not result.replayed:
            result.version = self.tool.version if self.tool else self.call.version or ""
            result.corrections = self.corrections
        return result

    def finish(self, result: Result) -> None:
        """Record the result and, unless the caller has gone or been answered, hand it over."""
        self._sweep.unwatched.pop(self, None)
        self.context = None  # it refers back to this, and a cycle would wait for the collector
        if self._timer is not None:
            self._timer.cancel()
        self.stamp(result)
        if not self.answer.done():
            self.answer.set_result(result)
        if not self.expired or result.error is None or result.error.reason != "deadline":
            self._host.record(self, result)

    def _deadline(self, tool: Served) -> float:
        return self.started + (
            tool.timeout if self.call.timeout is None else min(tool.timeout, self.call.timeout)
        )

    def _watch(self) -> None:
        if self.task.done() or self.family is None or self.expired:
            return
        tool = self.tool or self.family.stable
        if self._timer is None:
            self.answer.add_done_callback(lambda answer: answer.cancelled() and self._stop(tool))
        else:
            self._timer.cancel()  # it was set for the wait for a claim, before the version was known
        self._timer = self.answer.get_loop().call_later(
            self._deadline(tool) - time.monotonic(), self._expire, tool
        )

    def _expire(self, tool: Served) -> None:
        unrun = self._stop(tool)
        message = f"{tool.name} did not finish within {self._deadline(tool) - self.started:.3g} s."
        if unrun:
            message += f" It never began: {'all its threads were' if self.context else 'the store was'} busy."
        elif tool.effect != "read":
            message += " It may still take effect."
            self._timer = self.answer.get_loop().call_later(self._host.limits.write_grace, self.task.cancel)
        late = failure("deadline", message, executed="no" if unrun else "unknown")
        result = self.stamp(late.judged(tool.effect, is_keyed=self.claim is not None).result())
        if not self.answer.done():
            self.answer.set_result(result)
        self._host.record(self, result)
        self.expired = True

    def _stop(self, tool: Served) -> bool:
        """Cancel the work if that is safe. Returns whether it provably never began."""
        if self.context is None:
            return True  # `begin` will refuse it
        unrun = self.context._thread_job is not None and self.context._thread_job.cancel()
        if unrun or tool.effect == "read":
            self.task.cancel()
        return unrun
