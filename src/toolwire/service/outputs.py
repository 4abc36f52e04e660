"""What a tool returned, as a result that may be sent."""

import logging

from toolwire.core.errors import Failure, failure
from toolwire.core.limits import Limits
from toolwire.core.result import Reply, Result
from toolwire.core.values import Json, NotJson, TooLarge, to_plain
from toolwire.schema.output import as_data
from toolwire.service.served import Served

logger = logging.getLogger("toolwire")


def checked_result(returned: object, tool: Served, limits: Limits) -> Result:
    """Raises `Failure`."""
    if isinstance(returned, Result):
        reply = Reply(returned.unwrap(), returned.content, returned.success_message)
        result = checked_result(reply, tool, limits)
        result.replayed = returned.replayed
        return result
    if not isinstance(returned, Reply):
        return Result(data=_checked(_plain(returned, tool, limits.result_bytes, limits.nesting), tool))
    parts = (returned.data, returned.content, str(returned.message or ""))
    data, content, message = _plain(parts, tool, limits.result_bytes, limits.nesting + 1)
    if not isinstance(content, list) or not all(isinstance(one, dict) and "type" in one for one in content):
        raise failure(
            "invalid_output", f"The content of {tool.name} must be a list of MCP blocks, each with a type."
        )
    return Result(data=_checked(data, tool), content=content, success_message=message)


def _plain(value: object, tool: Served, max_bytes: int, max_depth: int) -> Json:
    try:
        return to_plain(value, max_bytes=max_bytes, max_depth=max_depth)
    except (NotJson, TooLarge) as error:
        raise failure("invalid_output", f"The output of {tool.name} cannot be sent: {error}.") from None


def _checked(value: Json, tool: Served) -> Json:
    try:
        return tool.checker.check_output(value)
    except Failure as fault:
        if tool.strict_output:
            raise
        logger.warning("%s It is passed on.", fault)
        return as_data(value)
