"""The one place where an exception becomes an outcome."""

import asyncio
import logging
import traceback

import msgspec

from toolwire.core.errors import CallError, Failure, ToolError, failure
from toolwire.core.result import Code, Problem
from toolwire.service.flight import Flight

logger = logging.getLogger("toolwire")


def as_failure(error: BaseException, flight: Flight) -> Failure:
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
        error = error if flight.context is None else _scrubbed(error, flight)
        if error.detail.reason == "invalid_output":
            logger.warning("Request %r: %s", flight.request_id, error)
        return error
    if isinstance(error, asyncio.CancelledError) and flight.answer.done():
        job = flight.context._thread_job if flight.context else None
        unrun = flight.context is None or (job is not None and job.cancelled())
        return failure("deadline", "The call was stopped.", executed="no" if unrun else "unknown")
    return _crash(error, flight)


def _crash(error: BaseException, flight: Flight) -> Failure:
    """A crash's own text stays in the log."""
    names = (flight.call.tool, flight.request_id)
    if flight.tool and flight.tool.checker.secrets:
        trace = _scrub("".join(traceback.format_exception(error)), flight)
        logger.error("Tool %r crashed in request %r\n%s", *names, trace)
    else:
        logger.error("Tool %r crashed in request %r", *names, exc_info=error)
    message = f"The tool crashed. The service's log has the cause under request id {flight.request_id}."
    return failure("tool_crashed", message, executed="no" if flight.context is None else "unknown")


def _scrubbed(error: Failure, flight: Flight) -> Failure:
    if flight.tool is None or flight.tool.checker.secrets is None:
        return error
    detail = error.detail
    problems = tuple(Problem(one.field, _scrub(one.message, flight)) for one in detail.problems)
    error.detail = msgspec.structs.replace(
        detail, error_msg=_scrub(detail.error_msg, flight), problems=problems
    )
    error.args = (error.detail.error_msg,)
    return error


def _scrub(text: str, flight: Flight) -> str:
    secrets = flight.tool and flight.tool.checker.secrets
    return secrets.scrub(text, [flight.call.arguments, flight.arguments]) if secrets else text
