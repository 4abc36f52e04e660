"""Error details and corrections on the wire, in each dialect's spelling."""

from collections.abc import Iterable

import msgspec

from toolwire.core.result import Correction, ErrorDetail
from toolwire.core.values import Json, JsonObject

_CAMEL = {
    "error_type": "errorType",
    "error_field": "errorField",
    "error_msg": "errorMsg",
    "retry_after": "retryAfter",
}
_SNAKE = {camel: snake for snake, camel in _CAMEL.items()}


def write_detail(detail: ErrorDetail, *, camel: bool) -> JsonObject:
    written: JsonObject = msgspec.to_builtins(detail)
    if detail.retry_after is None:
        del written["retry_after"]
    return {_CAMEL.get(name, name): value for name, value in written.items()} if camel else written


def read_detail(written: JsonObject, message: str) -> ErrorDetail | None:
    """What a peer leaves out is taken at its most cautious. `None` if the rest has the wrong types."""
    cautious = {"error_type": "server", "error_msg": message, "reason": ""}
    stated = {_SNAKE.get(name, name): value for name, value in written.items() if value is not None}
    try:
        return msgspec.convert(cautious | {"retryable": False, "executed": "unknown"} | stated, ErrorDetail)
    except msgspec.ValidationError:
        return None


def execution_for_model(detail: ErrorDetail) -> tuple[str, str]:
    """`executed` as a label and a value for a model, which reads "executed: yes" on a failed refund as "refunded"."""
    if detail.executed == "yes" and detail.reason != "invalid_output":
        return "outcome", "the tool reported failure"
    return "executed", detail.executed


def write_corrections(corrections: Iterable[Correction]) -> list[JsonObject]:
    return [{"field": one.field, "from": one.from_, "to": one.to, "rule": one.rule} for one in corrections]


def read_corrections(written: Json) -> list[Correction]:
    return [
        Correction(str(one.get("field", "")), one.get("from"), one.get("to"), str(one.get("rule", "")))
        for one in (written if isinstance(written, list) else ())
        if isinstance(one, dict)
    ]
