"""The calls of one trace, as a waterfall."""

from collections.abc import Sequence
from typing import NamedTuple

from toolwire.server.console.visit import Page, Refusal, Visit
from toolwire.store.calls import CallLog, Logged

_EACH_WAY = 50
_NARROWEST = 0.4


class Span(NamedTuple):
    call: Logged
    depth: int
    offset_ms: float
    left: float
    width: float
    """Like `left`, in percent of the whole trace."""


def show(visit: Visit) -> Page:
    """By the trace's id, or around one call of it."""
    log, focus, trace_id = visit.store.calls, visit.number("call"), visit.query.get("id", "")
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
        width = max(100 * call.duration_ms / total_ms, _NARROWEST)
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


def _around(log: CallLog, trace_id: str, focus: int | None) -> tuple[list[Logged], int | None, int | None]:
    """The calls near `focus`, and the id of the next on each side if there is one."""
    before = log.find(limit=_EACH_WAY + 1, trace_id=trace_id, before=focus)
    after = [] if focus is None else log.find(limit=_EACH_WAY + 1, trace_id=trace_id, after=focus - 1)
    earlier, later = (side.pop().id if len(side) > _EACH_WAY else None for side in (before, after))
    return before + after, earlier, later


def _nested(calls: Sequence[Logged]) -> list[tuple[Logged, int]]:
    """Each under the call that made it, with its depth."""

    def lineage(call: Logged) -> list[tuple[float, int]]:
        # Request ids are callers' words: they may repeat, so the nearest in time is taken, and none twice.
        path = [(call.at, call.id)]
        while parents := [
            (abs(one.at - call.at), one.id, one)
            for one in calls
            if one.request_id == call.details.get("parent") and (one.at, one.id) not in path
        ]:
            call = min(parents)[-1]
            path.insert(0, (call.at, call.id))
        return path

    return [(call, len(path) - 1) for path, call in sorted((lineage(call), call) for call in calls)]
