"""What traces and logs learn of a call. A call that nobody observes never comes here."""

from contextvars import Context, ContextVar, copy_context
from functools import partial

from toolwire.core.catalog import Catalog
from toolwire.core.tracing import carried, is_tracing
from toolwire.service.flight import Flight
from toolwire.service.served import Served

call_fields: ContextVar[dict[str, str] | None] = ContextVar("call_fields", default=None)
"""For the log records made during a call."""


def observe(flight: Flight, catalog: Catalog[Served]) -> Context:
    """The context for the call's task. Nested calls and the tool's threads inherit it."""
    context = copy_context()
    context.run(_enter, flight, catalog)
    return context


def _enter(flight: Flight, catalog: Catalog[Served]) -> None:
    request, family = flight.request, catalog.find(flight.call.tool)
    call_fields.set(
        {
            "tool": family.id if family else flight.call.tool,
            "caller": flight.caller.name,
            "request_id": flight.request_id,
            "session_id": request.session_id,
            "trace_id": request.trace_id or request.session_id,
        }
    )
    if is_tracing():
        from toolwire.service.spans import begin_span, end_span

        flight.end_span = partial(end_span, begin_span(flight, family.stable if family else None))
    elif request.trace_parent is not None:
        carried.set(request.trace_parent)
