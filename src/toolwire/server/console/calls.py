"""The console's pages of the call log, and of one trace."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolwire.core.result import Code
from toolwire.server.console.request import ConsoleRequest, Page, Refusal
from toolwire.store.calls import CallLog, LoggedCall

_CALLS_PER_PAGE = 50
_IDS_PER_QUERY = 50_000
_SEARCH_SECONDS = 0.1
_CODES = {str(code.value): code for code in Code}
_CALLS_EACH_SIDE = 50
_MIN_BAR_PERCENT = 0.4


def call_log(request: ConsoleRequest) -> Page:
    query = {name: value.strip() or None for name, value in request.query.items()}
    tool, outcome = query.get("tool"), query.get("outcome") or ""
    versions = request.service.catalog.find(tool or "")
    filters = {
        "tool": versions.id if versions else tool,
        "caller": query.get("caller"),
        "session_id": query.get("session"),
        "trace_id": query.get("trace"),
        "request_id": query.get("request"),
        "code": _CODES[outcome].value if outcome in _CODES else None,
        "failed": outcome == "failed",
    }
    found, older = _search(request.store.calls, filters, request.number("before"))
    values = {
        "calls": found,
        "older": older,
        "is_cut_short": older is not None and len(found) < _CALLS_PER_PAGE,
        "is_filtered": any(filters.values()),
        "codes": _CODES,
    }
    return Page("calls", values)


def _search(log: CallLog, filters: dict[str, Any], before: int | None) -> tuple[list[LoggedCall], int | None]:
    """A page of calls, and the id before which there may be more.

    No index serves every mix of filters: two common ones that never meet would read the whole log. So it is
    searched a step at a time, and when the time is up the operator is asked whether to go on.
    """
    ids, found = log.ids(), list[LoggedCall]()
    end = ids.stop if before is None else min(before, ids.stop)
    deadline = time.monotonic() + _SEARCH_SECONDS
    step = len(ids) if filters["request_id"] or filters["trace_id"] else _IDS_PER_QUERY
    while end > ids.start:
        found += log.find(limit=_CALLS_PER_PAGE + 1 - len(found), before=end, from_id=end - step, **filters)
        if len(found) > _CALLS_PER_PAGE:
            return found[:_CALLS_PER_PAGE], found[_CALLS_PER_PAGE - 1].id
        end -= step
        if end > ids.start and time.monotonic() > deadline:
            return found, end
    return found, None


class Span(NamedTuple):
    call: LoggedCall
    depth: int
    offset_ms: float
    left: float
    width: float
    """Like `left`, in percent of the whole trace."""


def trace(request: ConsoleRequest) -> Page:
    """By the trace's id, or around one call of it."""
    log, focus, trace_id = request.store.calls, request.number("call"), request.query.get("id", "")
    found = [] if focus is None else log.find(limit=1, from_id=focus, before=focus + 1)
    trace_id = found[0].trace_id if found else trace_id
    earlier = later = None
    if trace_id:
        found, earlier, later = _around(log, trace_id, focus)
    if not found:
        raise Refusal(404, "The log has no such trace", trace_id)
    start = min(call.at for call in found)
    total_ms = max((call.at - start) * 1000 + call.duration_ms for call in found) or 1.0
    spans = []
    for call, depth in _nested(found):
        offset_ms = (call.at - start) * 1000
        width = max(100 * call.duration_ms / total_ms, _MIN_BAR_PERCENT)
        spans.append(Span(call, depth, offset_ms, min(100 * offset_ms / total_ms, 100 - width), width))
    values = {
        "trace_id": trace_id,
        "spans": spans,
        "start": start,
        "total_ms": total_ms,
        "focus": spans[0].call.id if focus is None else focus,
        "earlier": earlier,
        "later": later,
    }
    return Page("trace", values)


def _around(
    log: CallLog, trace_id: str, focus: int | None
) -> tuple[list[LoggedCall], int | None, int | None]:
    """The calls near `focus`, and the id of the next on each side if there is one."""
    before = log.find(limit=_CALLS_EACH_SIDE + 1, trace_id=trace_id, before=focus)
    after = [] if focus is None else log.find(limit=_CALLS_EACH_SIDE + 1, trace_id=trace_id, after=focus - 1)
    earlier, later = (side.pop().id if len(side) > _CALLS_EACH_SIDE else None for side in (before, after))
    return before + after, earlier, later


def _nested(calls: Sequence[LoggedCall]) -> list[tuple[LoggedCall, int]]:
    """Each under the call that made it, with its depth."""

    def lineage(call: LoggedCall) -> list[tuple[float, int]]:
        # Request ids are callers' words: they may repeat, so the nearest in time is taken, and none twice.
        path = [(call.at, call.id)]
        while parents := [
            (abs(other.at - call.at), other.id, other)
            for other in calls
            if other.request_id == call.details.get("parent") and (other.at, other.id) not in path
        ]:
            call = min(parents)[-1]
            path.insert(0, (call.at, call.id))
        return path

    return [(call, len(path) - 1) for path, call in sorted((lineage(call), call) for call in calls)]
