"""The path of every call, from whichever entrance."""

import asyncio
import functools
import time
from collections import Counter
from typing import Protocol

from toolwire.core import messages
from toolwire.core.batch import Chained, run_batch
from toolwire.core.call import Call, Parent, Request, ordered_id
from toolwire.core.caller import Caller
from toolwire.core.catalog import Catalog
from toolwire.core.delivery import Delivery
from toolwire.core.errors import Failure, failure, suggest
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import EFFECTS, Effect
from toolwire.core.tracing import is_tracing
from toolwire.core.values import shorten
from toolwire.core.versions import ToolVersions
from toolwire.service.compiled_tool import CompiledTool
from toolwire.service.hosting import Targets
from toolwire.service.idempotency import ClaimedCall, needs_claim
from toolwire.service.invocation import Input, Invocation
from toolwire.service.observer import observe
from toolwire.service.rates import Rates
from toolwire.service.records import Records
from toolwire.service.results import as_failure, checked_result
from toolwire.service.sweep import Sweep, current_sweep
from toolwire.store.store import Store


class Owner(Protocol):
    """The service, as its pipeline sees it."""

    catalog: Catalog[CompiledTool]
    limits: Limits

    @property
    def store(self) -> Store: ...

    def missing(self, caller: Caller) -> list[str]: ...


class Pipeline:
    """Bound to no event loop: a service may be served on one and called in-process from another."""

    def __init__(self, service: Owner, records: Records, targets: Targets, *, observes_all: bool) -> None:
        self.invocations: set[Invocation] = set()
        self.limits = service.limits
        self._service = service
        self._catalog = service.catalog
        self._records = records
        self._targets = targets
        self._observes_all = observes_all
        self._rates = Rates()
        self._overdue: set[Invocation] = set()
        """Writes past their grace. They are never cancelled, so they count against their own tool alone."""
        self._overdue_by_tool: Counter[str] = Counter()

    async def invoke(self, request: Request, caller: Caller) -> list[Result]:
        """One result per call, in order. Raises `Failure` to refuse the request whole, unrun."""
        if request.delivery is None:  # the caller is in this process, so returning is delivering
            with Delivery() as request.delivery:
                return await self.invoke(request, caller)
        calls = request.calls
        is_observed = self._observes_all or request.trace_parent is not None or is_tracing()
        start = functools.partial(self._start, request, caller, current_sweep(), is_observed)
        if len(calls) > self.limits.batch_items:
            message = messages.text("call.batch_too_large", count=len(calls), limit=self.limits.batch_items)
            raise failure("too_large", message)
        try:
            if len(self.invocations) - len(self._overdue) >= self.limits.calls_in_flight:
                raise self._overloaded()
            self._rates.spend(caller, len(calls))
        except Failure as refusal:
            for call in calls:
                start(call, refusal, None)
            raise
        if len(calls) == 1 and not calls[0].input_from:
            return [await start(calls[0], None, None)]
        return await run_batch(request, start, lambda call: self.effect_of(call) == "read")

    async def drain(self, timeout: float) -> None:
        """Wait for the work on this loop, including writes whose callers have gone."""
        loop = asyncio.get_running_loop()
        tasks = [invocation.task for invocation in list(self.invocations)]
        if on_this_loop := [task for task in tasks if task is not None and task.get_loop() is loop]:
            await asyncio.wait(on_this_loop, timeout=timeout)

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
        answer, request_id = sweep.loop.create_future(), call.request_id or ordered_id()
        invocation = Invocation(
            call, request, caller, sweep, self, chained, answer, request_id, time.monotonic()
        )
        context = observe(invocation, self._catalog) if is_observed else None
        if refusal is None and len(self.invocations) - len(self._overdue) >= self.limits.calls_in_flight:
            refusal = self._overloaded()
        if refusal is None:
            invocation.task = sweep.loop.create_task(self._execute(invocation), context=context)
            self.invocations.add(invocation)
        else:
            invocation.finish(refusal.result())
        return answer

    async def _execute(self, invocation: Invocation) -> None:
        claim: ClaimedCall | None = None
        outcome: Result | Failure | None = None
        try:
            versions = self._admit(invocation)
            if needs_claim(invocation, versions):
                claim = ClaimedCall(invocation, versions, self._service.store, self.limits, self._targets)
                outcome = await claim.acquire()
            if outcome is None:
                if self._overdue and self._overdue_by_tool[versions.id] >= self.limits.calls_in_flight:
                    raise self._overloaded()
                tool, checked = self._check_input(invocation, versions)
                returned = await tool.handler(checked.arguments, invocation.begin_running(tool))
                outcome = checked_result(returned, tool, self.limits)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            outcome = as_failure(error, invocation)
        result = outcome if isinstance(outcome, Result) else outcome.judged(invocation.effect).result()
        try:
            if claim is not None:
                result = await claim.settle(outcome)
        finally:
            self.invocations.discard(invocation)
            invocation.finish(result)
            del outcome  # a failure's traceback refers to this frame

    def _admit(self, invocation: Invocation) -> ToolVersions[CompiledTool]:
        versions = invocation.versions = self._authorise(invocation.call.tool, invocation.caller)
        if invocation.request.parent is not None:
            self._check_nesting(versions, invocation.request.parent)
        invocation.logged_arguments = self._records.arguments(invocation, invocation.call.arguments)
        return versions

    def _check_input(
        self, invocation: Invocation, versions: ToolVersions[CompiledTool]
    ) -> tuple[CompiledTool, Input]:
        """This comes after the claim, so that a finished write is replayed even if its input would now be refused."""
        call, request, chained = invocation.call, invocation.request, invocation.chained
        if isinstance(chained, Failure):
            raise chained
        tool = invocation.tool = versions.choose(call.version, request.session_id)
        arguments, corrections = tool.checker.check_input(call.arguments, request.context, chained)
        logged = self._records.arguments(invocation, arguments) if corrections or chained else ""
        invocation.input = Input(arguments, corrections, logged)
        return tool, invocation.input

    def mark_overdue(self, invocation: Invocation) -> None:
        assert invocation.versions is not None and invocation.task is not None
        tool_id = invocation.versions.id
        self._overdue.add(invocation)
        self._overdue_by_tool[tool_id] += 1

        def forget(task: object) -> None:
            self._overdue.discard(invocation)
            self._overdue_by_tool[tool_id] -= 1

        invocation.task.add_done_callback(forget)

    def effect_of(self, call: Call) -> Effect:
        versions = self._catalog.find(call.tool)
        return "write" if versions is None else versions.effect

    def record(self, invocation: Invocation, result: Result) -> None:
        self._service.store.calls.add(self._records.entry(invocation, result))
        if invocation.end_span is not None:
            invocation.end_span(invocation, result)
            invocation.end_span = None  # a write that outlives its deadline is recorded twice

    def _authorise(self, id_or_name: str, caller: Caller) -> ToolVersions[CompiledTool]:
        versions = self._catalog.find(id_or_name)
        if versions is None:
            for source in self._service.missing(caller):
                if id_or_name.startswith((f"{source}.", f"{source}__")):
                    raise failure("unreachable", messages.text("call.source_down", source=source))
            visible = [tool for tool in self._catalog.entries() if tool.is_visible_to(caller)]
            nearest = suggest(id_or_name, [word for tool in visible for word in (tool.id, tool.stable.name)])
            raise failure(
                "unknown_tool",
                messages.text("call.unknown_tool", tool=shorten(id_or_name, 200), suggestion=nearest),
            )
        if not versions.is_callable_by(caller):
            raise failure("forbidden", messages.text("call.forbidden", caller=caller.name, tool=id_or_name))
        return versions

    def _check_nesting(self, versions: ToolVersions[CompiledTool], parent: Parent) -> None:
        if parent.depth > self.limits.call_depth:
            raise failure("too_large", messages.text("call.nested_too_deep", limit=self.limits.call_depth))
        if EFFECTS.index(versions.effect) > EFFECTS.index(parent.effect):
            message = messages.text(
                "call.stronger_effect", parent_effect=parent.effect, tool=versions.id, effect=versions.effect
            )
            raise failure("forbidden", message)

    def _overloaded(self) -> Failure:
        message = messages.text("call.overloaded", limit=self.limits.calls_in_flight)
        return failure("overloaded", message, retry_after=0.5)
