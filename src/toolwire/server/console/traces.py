"""The console's page of one trace: its calls as a waterfall, each under the call that made it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toolwire.core import lineage
from toolwire.server.console.request import ConsoleRequest, Page, Refusal
from toolwire.store.calls import CallLog, LoggedCall

_TRACE_EACH_SIDE = 50
_TREE_EACH_SIDE = 200
_MIN_BAR_PERCENT = 0.4


class Window(NamedTuple):
    """Some calls in a row, and the id of the next on each side if there is one."""

    calls: Sequence[LoggedCall] = ()
    earlier: int | None = None
    later: int | None = None


class Span(NamedTuple):
    call: LoggedCall
    depth: int
    unseen: int
    """How many of the calls that it made are not on the page."""
    offset_ms: float
    left: float
    width: float
    """Like `left`, in percent of the whole trace."""


def trace(request: ConsoleRequest) -> Page:
    """Around one call, or around the newest call of a trace."""
    log, call_id, trace_id = request.store.calls, request.number("call"), request.query.get("id", "")
    if call_id is not None:
        found = log.find(limit=1, from_id=call_id, before=call_id + 1)
    else:
        found = log.find(limit=1, trace_id=trace_id) if trace_id else []
    if not found:
        raise Refusal(404, "The log has no such trace", trace_id)
    [focus] = found
    tree, others = _tree_around(log, focus), _trace_around(log, focus)
    calls = list({call.id: call for call in (focus, *tree.calls, *others.calls)}.values())
    ancestors = {ancestor for call in calls for ancestor in lineage.ancestors_of(call.lineage)}
    calls += log.with_lineages(ancestors - {call.lineage for call in calls})
    start = min(call.at for call in calls)
    total_ms = max((call.at - start) * 1000 + call.duration_ms for call in calls) or 1.0
    spans = _spans(calls, start, total_ms)
    values = {
        "trace_id": focus.trace_id,
        "spans": spans,
        "start": start,
        "total_ms": total_ms,
        "focus": spans[0].call.id if call_id is None else call_id,
        "tree": tree,
        "others": others,
    }
    return Page("trace", values)


def _tree_around(log: CallLog, focus: LoggedCall) -> Window:
    if not focus.lineage:
        return Window()
    before = log.relatives(focus.lineage, limit=_TREE_EACH_SIDE + 1, earlier=True)
    after = log.relatives(focus.lineage, limit=_TREE_EACH_SIDE + 1, earlier=False)
    return _window(before, after, _TREE_EACH_SIDE)


def _trace_around(log: CallLog, focus: LoggedCall) -> Window:
    """Without the tree that `focus` belongs to, which would crowd the others out."""
    if not focus.trace_id:
        return Window()
    limit, tree = _TRACE_EACH_SIDE + 1, lineage.root_of(focus.lineage) or None
    before = log.find(limit=limit, trace_id=focus.trace_id, outside_tree=tree, before=focus.id)
    after = log.find(limit=limit, trace_id=focus.trace_id, outside_tree=tree, after=focus.id - 1)
    return _window(before, after, _TRACE_EACH_SIDE)


def _window(before: list[LoggedCall], after: list[LoggedCall], each_side: int) -> Window:
    earlier, later = (side.pop().id if len(side) > each_side else None for side in (before, after))
    return Window(before + after, earlier, later)


def _spans(calls: Sequence[LoggedCall], start: float, total_ms: float) -> list[Span]:
    # A write that outlives its deadline has two records. Its nested calls go under the first.
    by_lineage = {call.lineage: call for call in sorted(calls, key=lambda call: -call.id)}
    shown = Counter(above for below in by_lineage for above in lineage.ancestors_of(below)[-1:])

    def parent_of(call: LoggedCall) -> LoggedCall | None:
        if not call.lineage:
            return _parent_by_request_id(call, calls)
        logged = [by_lineage[above] for above in lineage.ancestors_of(call.lineage) if above in by_lineage]
        return logged[-1] if logged else None

    def path_to(call: LoggedCall) -> list[tuple[str, float, int]]:
        parent, began = parent_of(call), (by_lineage[call.lineage] if call.lineage else call).at
        return [*path_to(parent), (call.lineage, began, call.id)] if parent else [("", began, call.id)]

    spans = []
    for path, call in sorted((path_to(call), call) for call in calls):
        unseen = max(call.details.get("nested", 0) - shown[call.lineage], 0)
        offset_ms = (call.at - start) * 1000
        width = max(100 * call.duration_ms / total_ms, _MIN_BAR_PERCENT)
        left = min(100 * offset_ms / total_ms, 100 - width)
        spans.append(Span(call, len(path) - 1, unseen, offset_ms, left, width))
    return spans


def _parent_by_request_id(call: LoggedCall, calls: Sequence[LoggedCall]) -> LoggedCall | None:
    """For a record of store format 1, which has no lineage: the last such request to begin before it."""
    if "parent" not in call.details:
        return None
    namesakes = [
        other for other in calls if other.request_id == call.details["parent"] and other.at < call.at
    ]
    return max(namesakes, key=lambda other: other.at, default=None)
