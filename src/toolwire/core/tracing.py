"""W3C trace context on its way through a process, which need not be traced itself, nor have loaded OpenTelemetry.

A traced process continues the trace through OpenTelemetry's propagator. Any other only passes the two headers on, and
checks them here, since importing the propagator would cost every command and client its start-up time.
"""

import re
import sys
from contextvars import ContextVar
from typing import NamedTuple

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})(?P<trace>[0-9a-f]{32})-(?!0{16})(?P<span>[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(?P<more>-[^,]*)?"
)
_STATE_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[\x20-\x2b\x2d-\x3c\x3e-\x7e]{1,256}")
_STATE_MEMBERS = 32
# Twice what W3C asks everyone to pass on, and well within a server's limit for one header.
_STATE_LENGTH = 1024


class TraceParent(NamedTuple):
    """A span of another process. Every part is well formed, so it is safe in a header."""

    trace_id: str
    span_id: str
    flags: str
    state: str

    def fields(self) -> dict[str, str]:
        """HTTP's headers and the keys of MCP's `_meta` have the same names."""
        parent = {"traceparent": f"00-{self.trace_id}-{self.span_id}-{self.flags}"}
        return parent | {"tracestate": self.state} if self.state else parent


forwarded_parent: ContextVar[TraceParent | None] = ContextVar("forwarded_parent", default=None)
"""The caller's span, during a call that has none of its own."""


def read_parent(traceparent: object, tracestate: object) -> TraceParent | None:
    """What is malformed is left out: a trace is never worth a refused call."""
    found = _TRACEPARENT.fullmatch(traceparent.strip(" \t")) if isinstance(traceparent, str) else None
    if found is None or (found["version"] == "00" and found["more"]):
        return None
    return TraceParent(found["trace"], found["span"], found["flags"], _read_state(tracestate))


def _read_state(tracestate: object) -> str:
    if not isinstance(tracestate, str) or len(tracestate) > _STATE_LENGTH:
        return ""
    members = [member for part in tracestate.split(",") if (member := part.strip(" \t"))]
    keys = {member.partition("=")[0] for member in members if _STATE_MEMBER.fullmatch(member)}
    return ",".join(members) if len(keys) == len(members) <= _STATE_MEMBERS else ""


def is_tracing() -> bool:
    """Whether the application has set a tracer provider. Asked for every request, since it may do so at any time."""
    api = sys.modules.get("opentelemetry.trace")
    # Another thread may be halfway through the import.
    if api is None or not hasattr(api, "get_tracer_provider"):
        return False
    # Many libraries import the API and never trace. While no provider is set, `get_tracer_provider` searches the
    # environment, which is several times slower than seeing that only the API's own stand-in classes exist.
    if api.TracerProvider.__subclasses__()[-1].__module__ == api.__name__:
        return False
    return not isinstance(api.get_tracer_provider(), (api.ProxyTracerProvider, api.NoOpTracerProvider))


def current_parent() -> TraceParent | None:
    """The span under which whatever is sent or logged now belongs."""
    if is_tracing():
        from opentelemetry import trace

        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            ids = f"{span.trace_id:032x}", f"{span.span_id:016x}", f"{span.trace_flags:02x}"
            return TraceParent(*ids, span.trace_state.to_header())
    return forwarded_parent.get()


def trace_fields() -> dict[str, str]:
    """What to send along with a call. Empty outside a trace."""
    parent = current_parent()
    return {} if parent is None else parent.fields()
