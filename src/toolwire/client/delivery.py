"""Sending calls to one service."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from toolwire.client.directory import Entry
from toolwire.client.retry import Attempts
from toolwire.client.versions import unpinned
from toolwire.core.call import Call, Request, ordered_id
from toolwire.core.errors import Failure
from toolwire.core.limits import Limits
from toolwire.core.result import Correction, Result
from toolwire.core.tool import Effect
from toolwire.core.toolset import IDEMPOTENCY, VALIDATION


class Policy(NamedTuple):
    limits: Limits
    retries: int


async def deliver(request: Request, entries: Sequence[Entry], policy: Policy) -> list[Result]:
    """One result per call. `entries` are the calls' tools, all of one service."""
    results = await _checked(request, entries, policy)
    errors = [result.error for result in results]
    if not any(errors) or not all(error and error.executed == "no" for error in errors):
        return results
    pairs = zip(request.calls, errors, strict=True)
    if any(call.version is None and error and error.reason == "unknown_version" for call, error in pairs):
        link = entries[0].link  # the version was our own pin, from a list that has gone stale
        await link.sync()
        entries = [
            entry._replace(tool=unpinned(link.tools.get(entry.tool.id, entry.tool))) for entry in entries
        ]
        return await _checked(request, entries, policy)
    return results


async def _checked(request: Request, entries: Sequence[Entry], policy: Policy) -> list[Result]:
    link = entries[0].link
    if VALIDATION in link.features:
        return await _send(request, entries, policy)
    checks = [link.checks(entry.tool, policy.limits.nesting) for entry in entries]
    results: dict[int, Result] = {}
    sound: dict[int, tuple[Call, list[Correction]]] = {}
    for index, call in enumerate(request.calls):
        try:
            sound[index] = checks[index].before(call, request.context)
        except Failure as refusal:
            results[index] = refusal.result(entries[index].tool.id, call.request_id)
    if sound:
        sent = request.of(*(call for call, _ in sound.values()))
        for index, result in zip(
            sound, await _send(sent, [entries[at] for at in sound], policy), strict=True
        ):
            results[index] = checks[index].after(result, sound[index][1])
    return [results[index] for index in sorted(results)]


async def _send(request: Request, entries: Sequence[Entry], policy: Policy) -> list[Result]:
    calls, effects, seconds = [], list[Effect](), 0.0
    for call, entry in zip(request.calls, entries, strict=True):
        calls.append(_addressed(call, entry, in_batch=len(entries) > 1))
        # A caller that states a key wants one execution, whatever the tool says of itself.
        effects.append("write" if call.idempotency_key else entry.tool.effect)
        seconds += call.timeout or entry.tool.timeout
    results = await Attempts(entries[0].link, request.of(*calls), effects, seconds).run(policy.retries)
    for call, effect, result in zip(request.calls, effects, results, strict=True):
        if result.error is not None and call.idempotency_key is None:
            # The service judged by the key that was made here, which the application cannot send again.
            result.error = Failure(result.code, result.error).judged(effect, is_keyed=False).detail
    return results


def _addressed(call: Call, entry: Entry, *, in_batch: bool) -> Call:
    """With the tool's own id, the version that was listed, and a key if one is needed."""
    tool, is_guarded = entry.tool, IDEMPOTENCY in entry.link.features
    # A claim covers the version, and a caller's own key must outlive an upgrade of the tool.
    pin = None if is_guarded and call.idempotency_key else tool.version
    # In a resent batch even an idempotent item must not run again, after the writes that followed it.
    needs_key = is_guarded and (tool.effect == "write" or (in_batch and tool.effect == "idempotent"))
    addressed = msgspec.structs.replace(call, tool=tool.id, version=call.version or pin or None)
    if needs_key and not call.idempotency_key:
        addressed.idempotency_key, addressed.key_origin = ordered_id(), "generated"
    return addressed
