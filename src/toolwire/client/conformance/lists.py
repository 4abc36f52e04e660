"""Tables 1 to 4: descriptors, syncs and update notices."""

from collections.abc import Iterator, Sequence

from toolwire.client.conformance.fields import (
    HEADLINE,
    PARAMETERS,
    SYNC_LIST,
    SYNC_TYPE,
    TOOL_ID,
    UPDATE_LIST,
    entries_of,
    judge_fields,
    judge_message,
    judge_sync_type,
)
from toolwire.client.conformance.findings import DESCRIPTOR, NOTICE, REQUEST, SYNC, Finding, quote, sample
from toolwire.core.values import Json, JsonObject

_OMITTED_IN_ANNEX = frozenset({"toolDescription", "toolInputParam", "toolOutputParam"})
_SHORT_ENTRY = [field for field in HEADLINE if field.example not in _OMITTED_IN_ANNEX]


def tools_of(sync: Json) -> list[JsonObject]:
    """The entries that have an id by which to ask for them."""
    return [entry for entry in entries_of(sync, SYNC_LIST) if isinstance(entry, dict) and TOOL_ID.fits(entry)]


def judge_sync(sync: Json, request_type: int) -> Iterator[Finding]:
    """Table 3, apart from its entries."""
    yield from judge_message(SYNC, sync, [SYNC_TYPE, SYNC_LIST])
    yield from judge_sync_type(SYNC, sync, request_type, f"in answer to request type {request_type}")
    if request_type == 1 and isinstance(sync, dict) and sync.get("toolSyncList") == []:
        yield SYNC.note(
            "toolSyncList",
            "The table asks for one or more tools; saw none. Not failed: a caller may have none to see.",
        )


def judge_selection(sync: Json, asked: str, *, listed: bool) -> Iterator[Finding]:
    """Table 2: the answer to request type 2 holds what was asked for, and nothing else."""
    answered = dict.fromkeys(tool["toolId"] for tool in tools_of(sync))
    if listed and asked not in answered:
        yield REQUEST.fail(
            "toolRequestList", f"Asked for the listed tool {quote(asked)}, which did not come."
        )
    if others := [one for one in answered if one != asked]:
        yield REQUEST.fail("toolRequestList", f"Asked for {quote(asked)} alone; saw {sample(others)}.")


def judge_descriptors(sync: Json) -> Iterator[Finding]:
    """Table 1, for each entry of a sync."""
    short = []
    for index, entry in enumerate(entries_of(sync, SYNC_LIST)):
        is_short = isinstance(entry, dict) and _OMITTED_IN_ANNEX.isdisjoint(entry)
        fields = _SHORT_ENTRY if is_short else HEADLINE + PARAMETERS
        yield from judge_fields(DESCRIPTOR, entry, fields, f"toolSyncList[{index}]")
        if is_short:
            short.append(entry.get("toolId"))
    if short:
        yield DESCRIPTOR.note(
            "toolSyncList",
            f"No description or parameters came for {sample(short)}. Table 1 requires them, but the "
            "standard's own example in Annex A.3.2 leaves them out, so this is not failed.",
        )
    yield from _judge_uniqueness(tools_of(sync))
    if untyped := [tool["toolId"] for tool in tools_of(sync) if not _has_parameter_objects(tool)]:
        yield DESCRIPTOR.convention(
            "toolInputParam",
            "Toolwire describes each parameter with an object, or all with JSON Schema; "
            f"saw prose, as in Annex A, or bare type names for {sample(untyped)}.",
        )


def _judge_uniqueness(tools: Sequence[JsonObject]) -> Iterator[Finding]:
    """Table 5 names a tool by id and version, so one tool's versions may share its id."""
    by_id: dict[str, list[JsonObject]] = {}
    for tool in tools:
        by_id.setdefault(tool["toolId"], []).append(tool)
    versioned = []
    for tool_id, sharers in by_id.items():
        if len(sharers) == 1:
            continue
        names = {str(tool.get("toolName")) for tool in sharers}
        versions = {str(tool.get("toolVersion")) for tool in sharers}
        if len(names) == 1 and len(versions) == len(sharers):
            versioned.append(tool_id)
        else:
            yield DESCRIPTOR.fail(
                "toolId", f"工具标识符 must be unique; saw {quote(tool_id)} {len(sharers)} times."
            )
    if versioned:
        yield DESCRIPTOR.convention(
            "toolId", f"Toolwire lists one version for each id; saw several for {sample(versioned)}."
        )


def _has_parameter_objects(tool: JsonObject) -> bool:
    described = tool.get("toolInputParam")
    if not isinstance(described, dict) or described.get("type") == "object":
        return True
    return all(isinstance(parameter, dict) for parameter in described.values())


def judge_notice(notice: Json) -> Iterator[Finding]:
    """Table 4."""
    yield from judge_message(NOTICE, notice, [SYNC_TYPE, UPDATE_LIST])
    yield from judge_sync_type(NOTICE, notice, 2, "in an update notice")
    for index, entry in enumerate(entries_of(notice, UPDATE_LIST)):
        yield from judge_fields(NOTICE, entry, HEADLINE, f"toolUpdateList[{index}]")
