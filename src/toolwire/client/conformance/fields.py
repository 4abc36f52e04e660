"""The fields of the standard's tables, and the rules that all tables share."""

import datetime
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolwire.client.conformance.findings import Clause, Finding, quote, sample
from toolwire.core.values import Json, JsonObject

_TYPE_NAMES = {str: "a string", int: "an integer", dict: "an object", list: "a list"}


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
