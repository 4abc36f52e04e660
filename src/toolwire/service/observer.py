"""What traces and logs learn of a call. A call that nobody observes never comes here."""

from contextvars import Context, ContextVar, copy_context
from functools import partial

from toolwire.core.catalog import Catalog
from toolwire.core.tracing import carried, is_tracing
from toolwire.service.compiled_tool import CompiledTool
from toolwire.service.invocation import Invocation

call_fields: ContextVar[dict[str, str] | None] = ContextVar("call_fields", default=None)
"""For the log records made during a call."""


def observe(invocation: Invocation, catalog: Catalog[CompiledTool]) -> Context:
    """The context for the call's task. Nested calls and the tool's threads inherit it."""
    context = copy_context()
    context.run(_enter, invocation, catalog)
    return context


def _enter(invocation: Invocation, catalog: Catalog[CompiledTool]) -> None:
    request, versions = invocation.request, catalog.find(invocation.call.tool)
    call_fields.set(
        {
            "tool": versions.id if versions else invocation.call.tool,
            "caller": invocation.caller.name,
            "request_id": invocation.request_id,
            "session_id": request.session_id,
            "trace_id": request.trace_id or request.session_id,
        }
    )
    if is_tracing():
        from toolwire.service.spans import begin_span, end_span

        invocation.end_span = partial(end_span, begin_span(invocation, versions.stable if versions else None))
    elif request.trace_parent is not None:
        carried.set(request.trace_parent)
