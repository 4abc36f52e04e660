"""The call log, filtered."""

import time
from typing import Any

from toolwire.core.result import Code
from toolwire.server.console.visit import Page, Visit
from toolwire.store.calls import CallLog, Logged

_A_PAGE = 50
_IDS_A_STRETCH = 50_000
_SEARCH_SECONDS = 0.1
_CODES = {str(code.value): code for code in Code}


def show(visit: Visit) -> Page:
    query = {name: value.strip() or None for name, value in visit.query.items()}
    tool, outcome = query.get("tool"), query.get("outcome") or ""
    versions = visit.service.catalog.find(tool or "")
    filters = {
        "tool": versions.id if versions else tool,
        "caller": query.get("caller"),
        "session_id": query.get("session"),
        "trace_id": query.get("trace"),
        "request_id": query.get("request"),
        "code": _CODES[outcome].value if outcome in _CODES else None,
        "failed": outcome == "failed",
    }
    found, older = _search(visit.store.calls, filters, visit.number("before"))
    values = {
        "calls": found,
        "older": older,
        "is_cut_short": older is not None and len(found) < _A_PAGE,
        "is_filtered": any(filters.values()),
        "codes": _CODES,
    }
    return Page("calls", values)


def _search(log: CallLog, filters: dict[str, Any], before: int | None) -> tuple[list[Logged], int | None]:
    """A page of calls, and the id before which there may be more.

    No index serves every mix of filters: two common ones that never meet would read the whole log. So it is
    searched a stretch at a time, and when the time is up the operator is asked whether to go on.
    """
    ids, found = log.ids(), list[Logged]()
    end = ids.stop if before is None else min(before, ids.stop)
    deadline = time.monotonic() + _SEARCH_SECONDS
    stretch = len(ids) if filters["request_id"] or filters["trace_id"] else _IDS_A_STRETCH
    while end > ids.start:
        found += log.find(limit=_A_PAGE + 1 - len(found), before=end, from_id=end - stretch, **filters)
        if len(found) > _A_PAGE:
            return found[:_A_PAGE], found[_A_PAGE - 1].id
        end -= stretch
        if end > ids.start and time.monotonic() > deadline:
            return found, end
    return found, None
