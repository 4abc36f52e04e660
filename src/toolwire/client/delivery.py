"""Sending calls to one service."""

from collections.abc import Sequence

import msgspec

from toolwire.client.directory import Entry
from toolwire.core.call import Call, Request
from toolwire.core.errors import Failure
from toolwire.core.result import Correction, Result
from toolwire.core.toolset import VALIDATION

# The service's own answer at a deadline says more than our giving up would, so we wait a little longer.
_ANSWER_MARGIN = 0.5


async def deliver(request: Request, entries: Sequence[Entry], max_depth: int) -> list[Result]:
    """One result per call. `entries` are the calls' tools, all of one service."""
    link = entries[0].link
    if VALIDATION in link.features:
        return await _send(request, entries)
    checks = [link.checks(entry.tool, max_depth) for entry in entries]
    results: dict[int, Result] = {}
    sound: dict[int, tuple[Call, list[Correction]]] = {}
    for index, call in enumerate(request.calls):
        try:
            sound[index] = checks[index].before(call)
        except Failure as refusal:
            results[index] = refusal.result(entries[index].tool.id, call.request_id)
    if sound:
        sent = request.of(*(call for call, _ in sound.values()))
        for index, result in zip(sound, await _send(sent, [entries[at] for at in sound]), strict=True):
            results[index] = checks[index].after(result, sound[index][1])
    return [results[index] for index in sorted(results)]


async def _send(request: Request, entries: Sequence[Entry]) -> list[Result]:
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
