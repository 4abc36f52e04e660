"""Table 6. It says what a result item holds, but names none of the item's fields, so several forms pass."""

import re
from collections.abc import Iterator

from toolwire.client.conformance.fields import (
    RESULT_LIST,
    SESSION_ID,
    TOOL_ID,
    judge_fields,
    judge_message,
)
from toolwire.client.conformance.findings import RESULT, Finding, quote, sample
from toolwire.core.values import Json, JsonObject

_STATUS_NAME = re.compile(r"status|(status|result|ret|err|error)_?code", re.IGNORECASE)
_SUCCESS_CODES = frozenset({"0", "200", "20000", "ok", "success"})
_NOT_OUTPUT = frozenset({"toolId", "toolName", "toolVersion", "message", "ok", "requestId", "costTime"})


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
