"""One call under way: its answer, its deadline, and what becomes of the work when nobody waits."""

import asyncio
import time

from toolwire.core.call import Call, Request, new_id
from toolwire.core.context import Context
from toolwire.core.errors import failure
from toolwire.core.result import Result
from toolwire.core.tool import Tool


class Flight:
    """The work runs in a task of its own, so the caller is answered on time whatever the tool does.

    A read is cancelled when its caller stops waiting. Anything else runs on for a grace: it is never torn.
    """

    __slots__ = (
        "_grace", "_timer", "answer", "call", "context", "request", "request_id", "started", "task", "tool",
    )  # fmt: skip

    task: asyncio.Task[None]

    def __init__(self, call: Call, request: Request, answer: asyncio.Future[Result], grace: float) -> None:
        self.call = call
        self.request = request
        self.answer = answer
        self.request_id = call.request_id or new_id()
        self.started = time.monotonic()
        self.tool: Tool | None = None
        self.context: Context | None = None
        """Set once the tool has been given the call."""
        self._grace = grace
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, tool: Tool) -> Context:
        """Start the clock on `tool`."""
        timeout = tool.timeout if self.call.timeout is None else min(tool.timeout, self.call.timeout)
        if self.answer.done() or time.monotonic() >= self.started + timeout:
            raise failure(
                "deadline", "The deadline passed before the tool began.", executed="no", retryable=True
            )
        self.context = Context(self.request, self.request_id, self.started + timeout)
        # Most calls end within this turn of the loop, and never pay for a timer.
        self.answer.get_loop().call_soon(self._watch, tool, self.context)
        return self.context

    def finish(self, result: Result) -> None:
        """Stamp the result and, unless the caller has gone or been answered, hand it over."""
        if self._timer is not None:
            self._timer.cancel()
        self._deliver(result)

    def _deliver(self, result: Result) -> None:
        result.tool_id = self.tool.id if self.tool else self.call.tool
        result.version = self.tool.version if self.tool else self.call.version or ""
        result.request_id = self.request_id
        result.cost_time = round((time.monotonic() - self.started) * 1000, 3)
        if not self.answer.done():
            self.answer.set_result(result)

    def _watch(self, tool: Tool, context: Context) -> None:
        if not self.task.done():
            self._timer = self.answer.get_loop().call_later(context.remaining, self._expire, tool, context)
            self.answer.add_done_callback(lambda answer: answer.cancelled() and self._stop(tool, context))

    def _expire(self, tool: Tool, context: Context) -> None:
        unrun = self._stop(tool, context)
        message = f"{tool.name} did not finish within {context._deadline - self.started:.3g} s."
        if unrun:
            message += " It never began: all its threads were busy."
        elif tool.effect != "read":
            message += " It may still take effect."
            self._timer = self.answer.get_loop().call_later(self._grace, self.task.cancel)
        retryable = unrun or tool.effect != "write"
        late = failure("deadline", message, executed="no" if unrun else "unknown", retryable=retryable)
        self._deliver(late.result())

    def _stop(self, tool: Tool, context: Context) -> bool:
        """Cancel the work if that is safe. Returns whether it provably never began."""
        unrun = context._thread_job is not None and context._thread_job.cancel()
        if unrun or tool.effect == "read":
            self.task.cancel()
        return unrun
