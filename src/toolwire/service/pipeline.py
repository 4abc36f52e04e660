"""The path of every call, from whichever entrance."""

import asyncio
import logging

from toolwire.core.batch import run_batch
from toolwire.core.call import Call, Request
from toolwire.core.catalog import Catalog, Family
from toolwire.core.errors import CallError, Failure, ToolError, failure, suggest
from toolwire.core.limits import Limits
from toolwire.core.result import Code, Correction, Result
from toolwire.core.values import Json, NotJson, TooLarge, shorten, to_plain
from toolwire.service.flight import Flight
from toolwire.service.served import Served

logger = logging.getLogger("toolwire")


class Pipeline:
    """Bound to no event loop: a service may be served on one and called in-process from another."""

    def __init__(self, catalog: Catalog[Served], limits: Limits) -> None:
        self._catalog = catalog
        self._limits = limits
        self.flights: set[Flight] = set()

    async def invoke(self, request: Request) -> list[Result]:
        """One result per call, in order. Raises `Failure` to refuse the request whole, unrun."""
        calls = request.calls
        if len(calls) > self._limits.batch_items:
            message = f"A batch of {len(calls)} items is past the limit of {self._limits.batch_items}."
            raise failure("too_large", message)
        if len(self.flights) >= self._limits.calls_in_flight:
            raise self._overloaded()
        if len(calls) == 1:
            return [await self._start(calls[0], request, None)]
        return await run_batch(
            request, lambda call, refusal: self._start(call, request, refusal), self._is_read
        )

    async def drain(self, timeout: float) -> None:
        """Wait for the work on this loop, including writes whose callers have gone."""
        loop = asyncio.get_running_loop()
        if tasks := [flight.task for flight in list(self.flights) if flight.task.get_loop() is loop]:
            await asyncio.wait(tasks, timeout=timeout)

    def _start(self, call: Call, request: Request, refusal: Failure | None) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        flight = Flight(call, request, loop.create_future(), self._limits.write_grace)
        if refusal is None and len(self.flights) >= self._limits.calls_in_flight:
            refusal = self._overloaded()
        if refusal is None:
            flight.task = loop.create_task(self._run(flight))
            self.flights.add(flight)
        else:
            flight.finish(refusal.result())
        return flight.answer

    async def _run(self, flight: Flight) -> None:
        call = flight.call
        corrections: list[Correction] = []
        try:
            family = self._find(call.tool)
            tool = flight.tool = family.choose(call.version)
            arguments, corrections = tool.checker.check_input(call.arguments)
            returned = await tool.handler(arguments, flight.begin(tool))
            result = Result(data=tool.checker.check_output(self._plain(returned, tool)))
        except (Exception, asyncio.CancelledError, SystemExit, BaseExceptionGroup) as error:
            result = _as_failure(error, flight).result()
        result.corrections = corrections
        self.flights.discard(flight)
        flight.finish(result)

    def _find(self, id_or_name: str) -> Family[Served]:
        if family := self._catalog.find(id_or_name):
            return family
        known = [word for one in self._catalog.families() for word in (one.id, one.stable.name)]
        message = f"There is no tool {shorten(id_or_name, 200)!r}.{suggest(id_or_name, known)}"
        raise failure("unknown_tool", message)

    def _is_read(self, call: Call) -> bool:
        family = self._catalog.find(call.tool)
        return family is not None and family.effect == "read"

    def _plain(self, returned: object, tool: Served) -> Json:
        if isinstance(returned, Result):
            returned = returned.unwrap()
        try:
            return to_plain(returned, max_bytes=self._limits.result_bytes, max_depth=self._limits.nesting)
        except (NotJson, TooLarge) as error:
            raise failure("invalid_output", f"The output of {tool.name} cannot be sent: {error}.") from None

    def _overloaded(self) -> Failure:
        message = f"The service is at its limit of {self._limits.calls_in_flight} calls in flight."
        return failure("overloaded", message, retry_after=0.5)


def _as_failure(error: BaseException, flight: Flight) -> Failure:
    """The one place where an exception becomes an outcome. A crash's own text stays in the log."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, Failure):
        if error.detail.reason == "invalid_output":
            logger.warning("Request %r: %s", flight.request_id, error)
        return error
    if isinstance(error, CallError) and error.result.code is Code.BUSINESS_ERROR and error.result.error:
        error = ToolError(error.result.message, reason=error.result.error.reason)
    if isinstance(error, ToolError):
        return failure(
            error.reason,
            str(error),
            business=True,
            field=error.field,
            retryable=error.retryable,
            executed="no" if error.retryable else "yes",
        )
    if isinstance(error, asyncio.CancelledError) and flight.answer.done():
        job = flight.context._thread_job if flight.context else None
        unrun = flight.context is None or (job is not None and job.cancelled())
        return failure("deadline", "The call was stopped.", executed="no" if unrun else "unknown")
    logger.error("Tool %r crashed in request %r", flight.call.tool, flight.request_id, exc_info=error)
    message = f"The tool crashed. The service's log has the cause under request id {flight.request_id}."
    return failure("tool_crashed", message, executed="no" if flight.context is None else "unknown")
