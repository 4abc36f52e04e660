"""The path of every call, from whichever entrance."""

import asyncio
import functools
from collections.abc import Callable

from toolwire.core.batch import run_batch
from toolwire.core.call import Call, Parent, Request
from toolwire.core.caller import Caller
from toolwire.core.catalog import Catalog
from toolwire.core.chain import Chained
from toolwire.core.errors import Failure, failure, suggest
from toolwire.core.family import Family
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import EFFECTS
from toolwire.core.tracing import is_tracing
from toolwire.core.values import shorten
from toolwire.service.failures import as_failure
from toolwire.service.flight import Flight
from toolwire.service.observer import observe
from toolwire.service.once import end_claim, judged, take_claim
from toolwire.service.outputs import checked_result
from toolwire.service.rates import Rates
from toolwire.service.records import Records
from toolwire.service.served import Served
from toolwire.service.sweep import Sweep
from toolwire.store.store import Store


class Pipeline:
    """Bound to no event loop: a service may be served on one and called in-process from another."""

    def __init__(
        self,
        catalog: Catalog[Served],
        limits: Limits,
        store: Callable[[], Store],
        records: Records,
        missing: Callable[[Caller], list[str]],
    ) -> None:
        self.flights: set[Flight] = set()
        self.records = records
        self.observes_all = False
        """Also the calls outside any trace, so that log records can name theirs."""
        self._catalog = catalog
        self.limits = limits
        self._store = store
        self._missing = missing
        self._rates = Rates()
        self._sweep: Sweep | None = None

    async def invoke(self, request: Request, caller: Caller) -> list[Result]:
        """One result per call, in order. Raises `Failure` to refuse the request whole, unrun."""
        calls, loop, sweep = request.calls, asyncio.get_running_loop(), self._sweep
        if sweep is None or sweep.loop is not loop:
            sweep = self._sweep = Sweep(loop)
        is_observed = self.observes_all or request.trace_parent is not None or is_tracing()
        start = functools.partial(self._start, request, caller, sweep, is_observed)
        if len(calls) > self.limits.batch_items:
            message = f"A batch of {len(calls)} items is past the limit of {self.limits.batch_items}."
            raise failure("too_large", message)
        try:
            if len(self.flights) >= self.limits.calls_in_flight:
                raise self._overloaded()
            self._rates.spend(caller, len(calls))
        except Failure as refusal:
            for call in calls:
                start(call, refusal, None)
            raise
        if len(calls) == 1 and not calls[0].input_from:
            return [await start(calls[0], None, None)]
        return await run_batch(request, start, self._is_read)

    async def drain(self, timeout: float) -> None:
        """Wait for the work on this loop, including writes whose callers have gone."""
        loop = asyncio.get_running_loop()
        if tasks := [flight.task for flight in list(self.flights) if flight.task.get_loop() is loop]:
            await asyncio.wait(tasks, timeout=timeout)

    def _start(
        self,
        request: Request,
        caller: Caller,
        sweep: Sweep,
        is_observed: bool,
        call: Call,
        refusal: Failure | None,
        chained: Chained,
    ) -> asyncio.Future[Result]:
        flight = Flight(call, request, caller, sweep, self, chained)
        context = observe(flight, self._catalog) if is_observed else None
        if refusal is None and len(self.flights) >= self.limits.calls_in_flight:
            refusal = self._overloaded()
        if refusal is None:
            flight.task = sweep.loop.create_task(self._fly(flight), context=context)
            self.flights.add(flight)
        else:
            flight.finish(refusal.result())
        return flight.answer

    async def _fly(self, flight: Flight) -> None:
        try:
            result = await self._run(flight)
        except (Exception, asyncio.CancelledError, SystemExit, BaseExceptionGroup) as error:
            result = judged(flight, as_failure(error, flight)).result()
        try:
            if flight.claim is not None:
                await end_claim(flight.claim, flight.stamp(result), self._store())
        finally:
            self.flights.discard(flight)
            flight.finish(result)

    async def _run(self, flight: Flight) -> Result:
        call = flight.call
        family = flight.family = self._authorise(call.tool, flight.caller)
        if flight.request.parent is not None:
            self._check_nesting(family, flight.request.parent)
        flight.logged_arguments = self.records.arguments(flight, call.arguments)
        is_keyed = call.idempotency_key and family.effect != "read"
        if is_keyed and (replay := await take_claim(flight, family, self._store())):
            return replay
        # After the claim: a resend is replayed whatever its inputs do now.
        if isinstance(flight.chained, Failure):
            raise flight.chained
        tool = flight.tool = family.choose(call.version, flight.request.session_id)
        flight.arguments, flight.corrections = tool.checker.check_input(
            call.arguments, flight.request.context, flight.chained
        )
        if flight.corrections or flight.chained:
            flight.logged_repaired = self.records.arguments(flight, flight.arguments)
        returned = await tool.handler(flight.arguments, flight.begin(tool))
        return checked_result(returned, tool, self.limits)

    def record(self, flight: Flight, result: Result) -> None:
        self._store().calls.add(self.records.entry(flight, result))
        if flight.end_span is not None:
            flight.end_span(flight, result)
            flight.end_span = None  # a write that outlives its deadline is recorded twice

    def _authorise(self, id_or_name: str, caller: Caller) -> Family[Served]:
        family = self._catalog.find(id_or_name)
        if family is None:
            for source in self._missing(caller):
                if id_or_name.startswith((f"{source}.", f"{source}__")):
                    raise failure("unreachable", f"Source {source} is down. The gateway's log says why.")
            visible = [one for one in self._catalog.families() if one.shows(caller)]
            nearest = suggest(id_or_name, [word for one in visible for word in (one.id, one.stable.name)])
            raise failure("unknown_tool", f"There is no tool {shorten(id_or_name, 200)!r}.{nearest}")
        if not family.admits(caller):
            raise failure("forbidden", f"{caller.name} may not call {id_or_name!r}.")
        return family

    def _check_nesting(self, family: Family[Served], parent: Parent) -> None:
        if parent.depth > self.limits.call_depth:
            raise failure("too_large", f"Calls are nested deeper than the limit of {self.limits.call_depth}.")
        if EFFECTS.index(family.effect) > EFFECTS.index(parent.effect):
            message = f"A tool whose effect is {parent.effect} may not call {family.id!r}, which is {family.effect}."
            raise failure("forbidden", message)

    def _is_read(self, call: Call) -> bool:
        family = self._catalog.find(call.tool)
        return family is not None and family.effect == "read"

    def _overloaded(self) -> Failure:
        message = f"The service is at its limit of {self.limits.calls_in_flight} calls in flight."
        return failure("overloaded", message, retry_after=0.5)
