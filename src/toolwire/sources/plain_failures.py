"""Answers that say plainly that the call failed, though their transport says that it succeeded."""

from toolwire.core.errors import Failure, failure
from toolwire.core.stack_traces import without_stack_trace
from toolwire.core.values import Json, JsonObject, shorten

MESSAGE_FIELDS = ("msg", "message", "errmsg", "errormsg", "errormessage", "errmessage", "retmsg", "resultmsg")
CODE_FIELDS = ("code", "errcode", "errorcode", "errno", "ret", "retcode", "resultcode", "statuscode")
"""Both are spelled as `folded` spells a name."""

_FLAG_FIELDS = ("success", "ok")
_ERROR_FIELDS = (*MESSAGE_FIELDS, "error", "errors", "errordescription")
_TRACE_FIELDS = frozenset({*MESSAGE_FIELDS, "error", "exception", "trace", "stack", "stacktrace"})
_MOST_FIELDS = 30


def folded(name: str) -> str:
    return name.lower().replace("_", "")


def plain_failure(answer: JsonObject) -> Failure | None:
    """Other codes are not judged, since 0, 1 and 200 each mean success somewhere."""
    fields = _folded_fields(answer)
    errcode = fields.get("errcode")
    has_errcode = type(errcode) in (int, str) and str(errcode).strip("0") != ""
    if not has_errcode and not any(fields.get(flag) is False for flag in _FLAG_FIELDS):
        return None
    # A record may have a `description` too, so it counts as a message only beside an error's code.
    names = (*_ERROR_FIELDS, "description") if has_errcode or "errorcode" in fields else _ERROR_FIELDS
    if not any(name in fields for name in names):
        return None
    message = next(filter(None, (_message(fields.get(name)) for name in names)), "The call failed.")
    codes = [errcode] if has_errcode else [fields.get(name) for name in CODE_FIELDS]
    reason = next((str(code) for code in codes if code and type(code) in (int, str)), "tool_error")
    return failure(shorten(reason, 100), message, business=True)


def without_traces(answer: JsonObject) -> JsonObject:
    """An answer that has a code is passed on unjudged, but not with a stack trace in its message."""
    if _folded_fields(answer).keys().isdisjoint(CODE_FIELDS):
        return answer
    return {
        name: without_stack_trace(value)
        if isinstance(value, str) and folded(name) in _TRACE_FIELDS
        else value
        for name, value in answer.items()
    }


def _folded_fields(answer: JsonObject) -> JsonObject:
    """An object with many fields is data, and reading all its names would slow every call."""
    return {} if len(answer) > _MOST_FIELDS else {folded(name): value for name, value in answer.items()}


def _message(said: Json) -> str:
    if isinstance(said, list) and said:
        said = said[0]
    if isinstance(said, dict):
        said = next(filter(None, map(_folded_fields(said).get, MESSAGE_FIELDS)), "")
    return said if isinstance(said, str) else ""
