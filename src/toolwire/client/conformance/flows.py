"""The check itself: the standard's three flows, played as tool access."""

import time
import uuid
from collections.abc import Sequence
from itertools import chain

import msgspec

from toolwire.client import http
from toolwire.client.conformance import tables
from toolwire.client.conformance.endpoint import CheckedEndpoint, Reply, Unjudged, find_endpoint, read_json
from toolwire.client.conformance.findings import (
    CALL_FLOW,
    DESCRIPTOR,
    LIST_FLOW,
    NOTICE,
    REQUEST,
    RESULT,
    SYNC,
    UPDATE_FLOW,
    Clause,
    Finding,
    Report,
    quote,
    sample,
)
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.tool import version_order
from toolwire.core.values import Json, JsonObject
from toolwire.wire.gbz_access import write_list_request

_LIST_SECONDS = 10.0
_CALL_SECONDS = 60.0


async def check_service(
    url: str,
    *,
    key: str | None,
    ca: str | None,
    tool: str | None,
    arguments: JsonObject,
    listen: float,
    timeout: float | None,
) -> Report:
    """Raises `Unjudged` where there is no verdict. Table 5 is sent only for `tool`, once, and last."""
    given = http.parse_url(url)
    if key and not key.strip().isprintable():
        raise ConfigError("The key holds a line break or a control character.")
    if key and (given.user or given.password):
        raise ConfigError("Give a key or a user in the URL, not both.")
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    patience = timeout or _LIST_SECONDS
    async with http.open_session(headers, http.trust(ca)) as session:
        endpoint, reply = await find_endpoint(session, given, write_list_request(None, ""), patience)
        tools = tables.tools_of(reply.message())
        findings = _judge_full_sync(endpoint, reply)
        chosen = _choose(tools, tool, list_is_sound=_sound(findings)) if tool is not None else None
        findings += await _check_update_request(endpoint, tools, patience)
        findings += _judge_stream(await endpoint.listen(listen), listen)
        if chosen is not None:
            findings += await _check_call(endpoint, chosen, arguments, timeout or _CALL_SECONDS)
        else:
            why = "name one with --tool" if tool is None else "the faulty list does not give the one named"
            findings += [clause.skip(f"No tool was called: {why}.") for clause in (CALL_FLOW, RESULT)]
    findings.sort(key=lambda finding: (finding.basis != "standard", finding.clause, finding.table or 0))
    return Report(http.shown(endpoint.url), _sound(findings), findings)


def _sound(findings: Sequence[Finding]) -> bool:
    return all(finding.verdict != "fail" for finding in findings)


def _judge_full_sync(endpoint: CheckedEndpoint, reply: Reply) -> list[Finding]:
    sync = reply.message()
    if reply.has("toolSyncList"):
        findings = [LIST_FLOW.passed("The service answered a request for its tool list.")]
    else:
        findings = [LIST_FLOW.fail("toolSyncList", f"Asked for the tool list; saw {quote(sync)}.")]
    findings += SYNC.conclude(tables.judge_sync(sync, 1), "The full sync has the table's fields.")
    if count := len(tables.entries_of(sync, tables.SYNC_LIST)):
        findings += DESCRIPTOR.conclude(tables.judge_descriptors(sync), f"Descriptors judged: {count}.")
    else:
        findings.append(DESCRIPTOR.skip("No tool was listed."))
    form = "the gbz185-sdk envelope" if endpoint.enveloped else "a bare message"
    findings.append(LIST_FLOW.convention("", f"Table 2 was taken as {form}.", kept=not endpoint.enveloped))
    return findings + _judge_status(SYNC, reply)


async def _check_update_request(
    endpoint: CheckedEndpoint, tools: Sequence[JsonObject], timeout: float
) -> list[Finding]:
    ids = list(dict.fromkeys(tool["toolId"] for tool in tools))
    if not ids:
        return [REQUEST.skip("No tool id was listed, to ask for with request type 2.")]
    reply = await endpoint.post(write_list_request(ids[:1], ""), timeout)
    if reply.is_refusal("toolSyncList"):
        return [REQUEST.fail("requestType", f"Request type 2 must be answered with table 3; saw {reply}.")]
    sync = reply.message()
    selection = list(tables.judge_selection(sync, ids[0], listed=True))
    if len(ids) == 1 and not selection:
        # With one tool, only an unknown id tells a selection from the whole list. It may well be refused.
        unknown = _new_id()
        probe = await endpoint.post(write_list_request([unknown], ""), timeout)
        if probe.has("toolSyncList"):
            selection += tables.judge_selection(probe.message(), unknown, listed=False)
    remarks = SYNC.conclude(tables.judge_sync(sync, 2), "The sync has the table's fields.")
    if any(entry not in tools for entry in tables.entries_of(sync, tables.SYNC_LIST)):
        remarks += DESCRIPTOR.conclude(tables.judge_descriptors(sync), "Its descriptors were judged too.")
    return [
        *REQUEST.conclude(selection, "Request type 2 gave the tool asked for, and no other."),
        *(msgspec.structs.replace(remark, message=f"Request type 2: {remark.message}") for remark in remarks),
    ]


def _judge_stream(events: Sequence[bytes] | None, seconds: float) -> list[Finding]:
    if events is None:
        why = "No update stream was found, and the standard does not say how notices travel."
        route = UPDATE_FLOW.convention("", "No Server-Sent Events at /updates below the endpoint.")
        return [UPDATE_FLOW.skip(why), NOTICE.skip(why), route]
    findings = [UPDATE_FLOW.convention("", "Server-Sent Events are served at /updates.", kept=True)]
    notices: list[Json] = []
    unreadable = []
    for data in events:
        try:
            notices.append(read_json(data))
        except ValueError as error:
            if data.startswith((b"{", b"[")):
                unreadable.append(NOTICE.fail("", f"A notice {error}."))
            else:  # a heartbeat, which was never meant as table 4
                findings.append(NOTICE.convention("", f"Toolwire's events are all table 4; one {error}."))
    if not notices and not unreadable:
        why = f"No notice came within {seconds:g} s. Change a tool during a longer --listen."
        return [*findings, UPDATE_FLOW.skip(why), NOTICE.skip(why)]
    remarks = chain(unreadable, *map(tables.judge_notice, notices))
    findings.append(UPDATE_FLOW.passed("The service sent an update notice."))
    return findings + NOTICE.conclude(remarks, f"Notices judged: {len(notices)}.")


def _choose(tools: Sequence[JsonObject], wanted: str, *, list_is_sound: bool) -> JsonObject | None:
    """The highest version of the tool with that id, or else that name. Never a guess: it will be run."""
    matches = [tool for tool in tools if tool["toolId"] == wanted]
    matches = matches or [tool for tool in tools if tool.get("toolName") == wanted]
    if len(ids := dict.fromkeys(tool["toolId"] for tool in matches)) > 1:
        raise ConfigError(f"Several tools are named {wanted!r}. Give --tool one id: {sample(ids)}.")
    if not matches and list_is_sound:
        known = [tool[field] for tool in tools for field in ("toolId", "toolName")]
        raise ConfigError(f"The service lists no tool {wanted!r}.{suggest(wanted, known)}")
    return max(matches, key=lambda tool: version_order(str(tool.get("toolVersion", ""))), default=None)


async def _check_call(
    endpoint: CheckedEndpoint, tool: JsonObject, arguments: JsonObject, timeout: float
) -> list[Finding]:
    session_id = _new_id()
    item = {name: tool[name] for name in ("toolId", "toolVersion") if name in tool}
    request = {
        "sessionId": session_id,
        "timestamp": int(time.time()),
        "toolInvokeList": [item | {"toolInputParam": arguments}],
    }
    try:
        reply = await endpoint.post(request, timeout)
        if reply.is_refusal("toolResultList"):
            return [
                CALL_FLOW.fail("", f"The call of {quote(tool['toolId'])} got no result."),
                RESULT.fail("toolResultList", f"Table 5 must be answered with table 6; saw {reply}."),
            ]
        message = reply.message()
    except Unjudged as error:
        raise Unjudged(
            f"{error} The call of {quote(tool['toolId'])} was sent once, and may have run."
        ) from None
    return [
        CALL_FLOW.passed(f"One call of {quote(tool['toolId'])} was answered."),
        *RESULT.conclude(
            tables.judge_results(message, session_id, tool), "The result has the table's fields."
        ),
        *_judge_status(RESULT, reply),
    ]


def _judge_status(clause: Clause, reply: Reply) -> list[Finding]:
    status = reply.answer.status
    remark = clause.convention("", f"Toolwire sends this table with HTTP 200; saw {status}.")
    return [] if status == 200 else [remark]


def _new_id() -> str:
    return f"toolwire-check-{uuid.uuid4().hex[:12]}"
