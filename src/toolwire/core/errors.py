"""Exceptions, and the table that gives each reason for failure its code."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from toolwire.core.result import Code, ErrorDetail, Executed, Problem, Result


class ConfigError(ValueError):
    """A tool, service or file is set up wrongly. The message says what to change."""


class ToolError(Exception):
    """Raised by a tool for a business failure. The model may read the message.

    `retryable=True` is the tool's word that it changed nothing and that a later try may succeed.
    """

    def __init__(
        self, message: str, *, reason: str = "tool_error", field: str = "", retryable: bool = False
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.field = field
        self.retryable = retryable


class CallError(Exception):
    """A failed `Result`, raised by `unwrap` and by calls that have no result to return."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.code} {self.result.code.name}: {self.result.message}"


class _Kind(NamedTuple):
    code: Code
    error_type: str
    retryable: bool
    executed: Executed


_PARAM = _Kind(Code.PARAM_ERROR, "param", False, "no")
_PERMISSION = _Kind(Code.PERMISSION_DENY, "permission", False, "no")
_BUSINESS = _Kind(Code.BUSINESS_ERROR, "business", False, "yes")
_BUSY = _Kind(Code.SERVER_ERROR, "server", True, "no")

_KINDS = {
    "invalid_arguments": _PARAM,
    "unknown_tool": _PARAM,
    "unknown_version": _PARAM,
    "key_reused": _PARAM,
    "dependency_failed": _PARAM,
    "malformed_request": _PARAM,
    "too_large": _PARAM,
    "unauthenticated": _PERMISSION,
    "forbidden": _PERMISSION,
    "deadline": _Kind(Code.TIMEOUT_ERROR, "timeout", False, "unknown"),
    "unreachable": _Kind(Code.TIMEOUT_ERROR, "network", True, "no"),
    "connection_lost": _Kind(Code.TIMEOUT_ERROR, "network", False, "unknown"),
    "tool_crashed": _Kind(Code.SERVER_ERROR, "server", False, "unknown"),
    "invalid_output": _Kind(Code.SERVER_ERROR, "server", False, "yes"),
    "overloaded": _BUSY,
    "rate_limited": _BUSY,
    "store_unavailable": _BUSY,
    "in_progress": _Kind(Code.SERVER_ERROR, "server", True, "unknown"),
    "outcome_unknown": _Kind(Code.SERVER_ERROR, "server", False, "unknown"),
}


class Failure(Exception):
    """A failure on its way to becoming a `Result`.

    Internal, because its `executed` is trusted: "no" frees an idempotency key.
    """

    def __init__(self, code: Code, detail: ErrorDetail) -> None:
        super().__init__(detail.error_msg)
        self.code = code
        self.detail = detail

    def unrun(self) -> "Failure":
        """The same failure, met before any call was sent."""
        retryable = self.detail.retryable or (
            self.code is Code.TIMEOUT_ERROR and self.detail.executed != "no"
        )
        return Failure(self.code, msgspec.structs.replace(self.detail, executed="no", retryable=retryable))

    def result(self, tool_id: str = "", request_id: str | None = None) -> Result:
        return Result(code=self.code, error=self.detail, tool_id=tool_id, request_id=request_id or "")


class Resumable(Failure):
    """A forwarded write is in doubt, but its backend keeps claims too, so a resend may ask it again."""

    def __init__(self, cause: Failure, note: str) -> None:
        super().__init__(cause.code, cause.detail)
        self.note = note
        """Given to the handler of that resend."""


def failure(
    reason: str,
    message: str,
    *,
    business: bool = False,
    field: str = "",
    retryable: bool | None = None,
    executed: Executed | None = None,
    retry_after: float | None = None,
    problems: Iterable[Problem] = (),
) -> Failure:
    """The failure for one of our reasons or, with `business`, for a tool's own."""
    kind = _BUSINESS if business else _KINDS[reason]
    detail = ErrorDetail(
        error_type=kind.error_type,
        error_field=field,
        error_msg=message.encode(errors="backslashreplace").decode(),  # a lone surrogate is not JSON
        retryable=kind.retryable if retryable is None else retryable,
        reason=reason,
        executed=executed or kind.executed,
        retry_after=retry_after,
        problems=tuple(problems),
    )
    return Failure(kind.code, detail)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest choice. Empty if none is near."""
    if len(word) > 200:
        return ""
    wanted = word.casefold()
    letters = set(wanted)
    folded = {choice.casefold(): choice for choice in choices}
    # difflib is slow over a large catalog, so shared letters pick a short list first.
    shortlist = sorted(folded, key=lambda choice: len(letters.symmetric_difference(choice)))[:100]
    nearest = difflib.get_close_matches(wanted, shortlist, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
