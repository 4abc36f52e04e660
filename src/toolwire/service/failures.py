"""The one place where an exception becomes an outcome."""

import asyncio
import logging
import traceback

import msgspec

from toolwire.core.errors import Failure, ToolError, failure
from toolwire.core.result import CallError, Code, Problem
from toolwire.service.invocation import Invocation

logger = logging.getLogger("toolwire")


def as_failure(error: BaseException, invocation: Invocation) -> Failure:
    """The facts of the failure. Whether it is retryable is derived later, when the claim's fate is known."""
    fault = _own_failure(error, invocation)
    return fault if invocation.nested is None else invocation.nested.account_for_changes(fault)


def _own_failure(error: BaseException, invocation: Invocation) -> Failure:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, CallError) and error.result.code is Code.BUSINESS_ERROR and error.result.error:
        error = ToolError(error.result.message, reason=error.result.error.reason)
    if isinstance(error, ToolError):
        error = failure(
            error.reason,
            str(error),
            business=True,
            field=error.field,
            transient=error.retryable,
            executed="no" if error.retryable else "yes",
        )
    if isinstance(error, Failure):
        error = error if invocation.context is None else _scrubbed(error, invocation)
        if error.detail.reason == "invalid_output":
            logger.warning("Request %r: %s", invocation.request_id, error)
        return error
    if isinstance(error, asyncio.CancelledError) and invocation.answer.done():
        job = invocation.context._thread_job if invocation.context else None
        unrun = invocation.context is None or (job is not None and job.cancelled())
        return failure("deadline", "The call was stopped.", executed="no" if unrun else "unknown")
    return _crash(error, invocation)


def _crash(error: BaseException, invocation: Invocation) -> Failure:
    """A crash's own text stays in the log."""
    names = (invocation.call.tool, invocation.request_id)
    trace = "".join(traceback.format_exception(error))
    if (scrubbed := _scrub(trace, invocation)) == trace:
        logger.error("Tool %r crashed in request %r", *names, exc_info=error)
    else:
        logger.error("Tool %r crashed in request %r\n%s", *names, scrubbed)
    message = f"The tool crashed. The service's log has the cause under request id {invocation.request_id}."
    return failure("tool_crashed", message, executed="no" if invocation.context is None else "unknown")


def _scrubbed(error: Failure, invocation: Invocation) -> Failure:
    if invocation.tool is None or invocation.tool.checker.secrets is None:
        return error
    detail = error.detail
    problems = tuple(Problem(one.field, _scrub(one.message, invocation)) for one in detail.problems)
    error.detail = msgspec.structs.replace(
        detail, error_msg=_scrub(detail.error_msg, invocation), problems=problems
    )
    error.args = (error.detail.error_msg,)
    return error


def _scrub(text: str, invocation: Invocation) -> str:
    secrets = invocation.tool and invocation.tool.checker.secrets
    arguments = [invocation.call.arguments, invocation.input and invocation.input.arguments]
    return secrets.scrub(text, arguments) if secrets else text
