"""The console's page of the call log."""

import time
from typing import Any

from toolwire.core.result import Code
from toolwire.server.console.request import ConsoleRequest, Page
from toolwire.store.calls import CallLog, LoggedCall

_CALLS_PER_PAGE = 50
_IDS_PER_QUERY = 50_000
_SEARCH_SECONDS = 0.1
_CODES = {str(code.value): code for code in Code}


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
