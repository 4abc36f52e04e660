"""Judging a service's messages against the standard's tables.

Tables 1 to 4 are descriptors, list requests, syncs and update notices. Table 6 is a call's result: it says what a
result item holds but names none of the item's fields, so several forms of item pass.
"""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolwire.client.conformance.findings import (
    DESCRIPTOR,
    NOTICE,
    REQUEST,
    RESULT,
    SYNC,
    Clause,
    Finding,
    quote,
    sample,
)
from toolwire.core.values import Json, JsonObject

_TYPE_NAMES = {str: "a string", int: "an integer", dict: "an object", list: "a list"}

_STATUS_NAME = re.compile(r"status|(status|result|ret|err|error)_?code", re.IGNORECASE)
_SUCCESS_CODES = frozenset({"0", "200", "20000", "ok", "success"})
_NOT_OUTPUT = frozenset({"toolId", "toolName", "toolVersion", "message", "ok", "requestId", "costTime"})


class Field(NamedTuple):
    example: str
    """The English name, which the standard gives only as an example."""
    title: str
    """The name that the standard requires."""
    types: tuple[type, ...]

    def fits(self, holder: JsonObject) -> bool:
        return type(holder.get(self.example)) in self.types  # exact, so that `true` is no integer


TOOL_ID = Field("toolId", "工具标识符", (str,))
HEADLINE = (
    TOOL_ID,
    Field("toolName", "工具名称", (str,)),
    Field("toolDescription", "工具描述", (str,)),
    Field("toolVersion", "工具版本", (str,)),
)
PARAMETERS = (
    Field("toolInputParam", "工具输入参数", (dict,)),
    Field("toolOutputParam", "工具输出参数", (dict,)),
)
SYNC_TYPE = Field("syncType", "同步类型", (int,))
SYNC_LIST = Field("toolSyncList", "工具同步列表", (list,))
UPDATE_LIST = Field("toolUpdateList", "工具更新列表", (list,))
SESSION_ID = Field("sessionId", "会话标识符", (str, int))
RESULT_LIST = Field("toolResultList", "工具调用结果", (list, dict))
_TIMESTAMP = Field("timestamp", "时间戳", (str, int))

_OMITTED_IN_ANNEX = frozenset({"toolDescription", "toolInputParam", "toolOutputParam"})
_SHORT_ENTRY = [field for field in HEADLINE if field.example not in _OMITTED_IN_ANNEX]


def judge_fields(clause: Clause, holder: Json, fields: Iterable[Field], path: str = "") -> Iterator[Finding]:
    """`holder` must be an object with each of `fields`."""
    if not isinstance(holder, dict):
        yield clause.fail(path, f"Must be an object; saw {quote(holder)}.")
        return
    for field in fields:
        where = f"{path}.{field.example}".removeprefix(".")
        if field.example not in holder:
            yield clause.fail(
                where,
                f"{field.title} is required, and is not there under the standard's example name; "
                f"saw {sample(holder) or 'no fields'}.",
            )
        elif not field.fits(holder):
            wanted = " or ".join(_TYPE_NAMES[kind] for kind in field.types)
            yield clause.fail(where, f"{field.title} must be {wanted}; saw {quote(holder[field.example])}.")
        elif field is TOOL_ID and not holder[field.example].strip():
            yield clause.fail(where, f"{field.title} must identify a tool; saw a blank string.")


def judge_message(clause: Clause, message: Json, fields: Iterable[Field]) -> Iterator[Finding]:
    """Its required `fields`, and the timestamp that any message may have."""
    yield from judge_fields(clause, message, fields)
    if not isinstance(message, dict) or "timestamp" not in message:
        return
    stamp = message["timestamp"]
    if stamp is None:
        yield clause.note("timestamp", "Saw null, and took the optional field as absent.")
    elif not isinstance(stamp, str):
        yield from judge_fields(clause, message, [_TIMESTAMP])
    elif not _is_iso(stamp):
        yield clause.note("timestamp", f"The table refers to GB/T 7408 for the format; saw {quote(stamp)}.")


def judge_sync_type(clause: Clause, message: Json, due: int, occasion: str) -> Iterator[Finding]:
    if isinstance(message, dict) and SYNC_TYPE.fits(message) and message["syncType"] != due:
        yield clause.fail("syncType", f"同步类型 must be {due} {occasion}; saw {quote(message['syncType'])}.")


def entries_of(message: Json, field: Field) -> list[Json]:
    """Empty where the list is faulty, which `judge_fields` reports."""
    found = message.get(field.example) if isinstance(message, dict) else None
    return found if isinstance(found, list) else []


def _is_iso(text: str) -> bool:
    try:
        datetime.datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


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
    if others := [answered_id for answered_id in answered if answered_id != asked]:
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


def judge_results(message: Json, session_id: str, tool: JsonObject) -> Iterator[Finding]:
    """The answer to one call of `tool`."""
    yield from judge_message(RESULT, message, [SESSION_ID, RESULT_LIST])
    if not isinstance(message, dict):
        return
    if SESSION_ID.fits(message) and message["sessionId"] != session_id:
        yield RESULT.fail(
            "sessionId",
            f"会话标识符 must be the call's, {quote(session_id)}; saw {quote(message['sessionId'])}.",
        )
    items = message.get("toolResultList")
    if isinstance(items, dict):
        yield RESULT.note(
            "toolResultList", "Saw an object, as the table prints it. Annex A shows a list; both pass."
        )
        yield from _judge_item(items, tool, "toolResultList")
    elif isinstance(items, list):
        if len(items) != 1:
            yield RESULT.fail("toolResultList", f"One tool was called; saw {len(items)} results.")
        if items:
            yield from _judge_item(items[0], tool, "toolResultList[0]")


def _judge_item(item: Json, tool: JsonObject, path: str) -> Iterator[Finding]:
    yield from judge_fields(RESULT, item, [TOOL_ID], path)
    if not isinstance(item, dict):
        return
    if TOOL_ID.fits(item) and item["toolId"] != tool["toolId"]:
        yield RESULT.fail(
            f"{path}.toolId", f"The tool called was {quote(tool['toolId'])}; saw {quote(item['toolId'])}."
        )
    name, code = _find_status(item)
    if type(code) not in (int, str) or code == "":
        saw = quote(code) if name else f"only {sample(item) or 'an empty object'}"
        yield RESULT.fail(
            f"{path}.{name or 'code'}",
            f"工具执行结果状态码 is required, to tell success or failure and its cause; saw {saw}.",
        )
        return
    if name != "code" or type(code) is not int:
        yield RESULT.convention(
            f"{path}.{name}", f"Toolwire's status is an integer named code, as in Annex A; saw {quote(code)}."
        )
    if str(code).lower() in _SUCCESS_CODES:
        yield from _judge_output(item, tool, name, path)
    else:
        said = item.get("message") or item.get("error")
        yield RESULT.note(
            f"{path}.{name}",
            f"The status {quote(code)} reads as a failed call{f' ({quote(said)})' if said else ''}. "
            "That is a valid result, but a successful one's output was not judged.",
        )


def _find_status(item: JsonObject) -> tuple[str, Json]:
    """Its name and value. The name is empty if there is none."""
    for name in ("statusCode", "code", *filter(_STATUS_NAME.fullmatch, item)):
        if name in item:
            return name, item[name]
    output = item.get("toolOutputParam")
    if isinstance(output, dict) and output.keys() >= {"code", "message"}:  # as Annex A.3.1 declares them
        return "toolOutputParam.code", output["code"]
    return "", None


def _judge_output(item: JsonObject, tool: JsonObject, status: str, path: str) -> Iterator[Finding]:
    where = f"{path}.toolOutputParam"
    if isinstance(item.get("toolOutputParam"), dict):
        return
    if item.get("toolOutputParam") is not None:
        yield RESULT.fail(
            where, f"工具输出参数 is an object in table 1; saw {quote(item['toolOutputParam'])}."
        )
        return
    declared = tool.get("toolOutputParam")
    given = {name for name, value in item.items() if value is not None}
    unexplained = given - _NOT_OUTPUT - {status, "code"}
    if isinstance(declared, dict) and declared and given.isdisjoint(declared) and not unexplained:
        yield RESULT.fail(
            where,
            f"工具输出参数 is required, and the tool declares {sample(declared)}; saw only {sample(item)}.",
        )
    else:
        yield RESULT.convention(
            where, "Toolwire sends output under this name. Took the item's own fields for it, as in Annex A."
        )
