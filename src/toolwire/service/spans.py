"""A call as an `execute_tool` span of OpenTelemetry's GenAI conventions. Imported only while tracing is on.

Arguments, results and error messages, which may quote them, stay out: spans go to systems with other readers.
"""

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolwire.core.result import Result
from toolwire.core.tracing import TraceParent
from toolwire.core.values import shorten
from toolwire.service.compiled_tool import CompiledTool
from toolwire.service.invocation import Invocation

_tracer = trace.get_tracer("toolwire")


def begin_span(invocation: Invocation, tool: CompiledTool | None) -> trace.Span:
    """It stays the current span, so call this in a context that is the call's own."""
    # A span's name is grouped by, as a label is, so no caller may choose it.
    name = tool.name if tool else "(unknown)"
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": invocation.call.request_id,
        "gen_ai.conversation.id": invocation.request.session_id,
        "toolwire.tool.id": tool and tool.id,
        "toolwire.request.id": invocation.request_id,
        "toolwire.caller": invocation.caller.name,
    }
    parent = _parent_context(invocation.request.trace_parent)
    stated = {key: value for key, value in attributes.items() if value}
    span = _tracer.start_span(f"execute_tool {name}", parent, attributes=stated)
    context.attach(trace.set_span_in_context(span, parent))
    return span


def end_span(span: trace.Span, invocation: Invocation, result: Result) -> None:
    span.set_attribute("toolwire.code", int(result.code))
    if invocation.tool is not None or result.replayed:
        span.set_attribute("toolwire.tool.version", result.version)
    if result.replayed:
        span.set_attribute("toolwire.replayed", True)
    elif result.corrections:
        span.set_attribute("toolwire.corrections", len(result.corrections))
    if result.error is not None:
        span.set_attribute("error.type", shorten(result.error.reason, 100) or "_OTHER")
        span.set_attribute("toolwire.executed", result.error.executed)
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def _parent_context(caller: TraceParent | None) -> context.Context:
    """An application that mounts us may have continued the caller's trace already, in a span for the request."""
    here = context.get_current()
    if caller is None or trace.get_current_span(here).get_span_context().trace_id == int(caller.trace_id, 16):
        return here
    return TraceContextTextMapPropagator().extract(caller.fields(), here)
