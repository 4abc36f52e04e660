"""Sending calls to one service."""

from collections.abc import Sequence

import msgspec

from toolwire.client.directory import Entry
from toolwire.core.call import Request
from toolwire.core.errors import Failure
from toolwire.core.result import Result

# The service's own answer at a deadline says more than our giving up would, so we wait a little longer.
_ANSWER_MARGIN = 0.5


async def deliver(request: Request, entries: Sequence[Entry]) -> list[Result]:
    """One result per call. `entries` are the calls' tools, all of one service."""
    pairs = list(zip(request.calls, entries, strict=True))
    calls = [
        msgspec.structs.replace(call, tool=entry.tool.id, version=call.version or entry.tool.version or None)
        for call, entry in pairs
    ]
    budget = sum(call.timeout or entry.tool.timeout for call, entry in pairs)
    try:
        return await entries[0].link.toolset.invoke(request.of(*calls), budget + _ANSWER_MARGIN)
    except Failure as refusal:
        return [refusal.result(call.tool, call.request_id) for call in calls]
