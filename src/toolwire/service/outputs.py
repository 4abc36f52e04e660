"""What a tool returned, as a result that may be sent."""

import logging
from decimal import Decimal

from toolwire.core.envelope import Envelope
from toolwire.core.errors import Failure, failure
from toolwire.core.limits import Limits
from toolwire.core.result import Reply, Result
from toolwire.core.values import Json, NotJson, TooLarge, decode, encode, to_plain
from toolwire.schema.output import as_data
from toolwire.service.compiled_tool import CompiledTool

logger = logging.getLogger("toolwire")


def checked_result(returned: object, tool: CompiledTool, limits: Limits) -> Result:
    """Raises `Failure`."""
    if isinstance(returned, Result):
        reply = Reply(returned.unwrap(), returned.content, returned.success_message)
        result = checked_result(reply, tool, limits)
        result.replayed = returned.replayed
        return result
    if not isinstance(returned, Reply):
        data = _plain(returned, tool, limits.result_bytes, limits.nesting)
        if tool.answer_envelope is None:
            return Result(data=_checked(data, returned, tool))
        return _unwrapped(data, returned, tool.answer_envelope, tool)
    parts = (returned.data, returned.content, str(returned.message or ""))
    data, content, message = _plain(parts, tool, limits.result_bytes, limits.nesting + 1)
    if not isinstance(content, list) or not all(isinstance(one, dict) and "type" in one for one in content):
        raise failure(
            "invalid_output", f"The content of {tool.name} must be a list of MCP blocks, each with a type."
        )
    if tool.answer_envelope is None:
        return Result(data=_checked(data, returned.data, tool), content=content, success_message=message)
    result = _unwrapped(data, returned.data, tool.answer_envelope, tool)
    result.content, result.success_message = content, message or result.success_message
    return result


def _unwrapped(answer: Json, original: object, envelope: Envelope, tool: CompiledTool) -> Result:
    data, message = envelope.unwrap(answer)
    if data is None and (tool.output_schema or {}).get("type") == "array":
        data = []  # Go and Java write an empty list as null
    if isinstance(original, dict):
        original = original if envelope.data is None else original.get(envelope.data)
    # An answer that came as text has only now been parsed, and may hold a `Decimal`.
    return Result(data=_checked(decode(encode(data)), original, tool), success_message=message)


def _plain(value: object, tool: CompiledTool, max_bytes: int, max_depth: int) -> Json:
    try:
        return to_plain(value, max_bytes=max_bytes, max_depth=max_depth)
    except (NotJson, TooLarge) as error:
        raise failure("invalid_output", f"The output of {tool.name} cannot be sent: {error}.") from None


def _checked(value: Json, original: object, tool: CompiledTool) -> Json:
    """`value` is the plain form of `original`."""
    try:
        return tool.checker.check_output(value)
    except Failure as fault:
        if tool.via and _fits_as_numbers(value, original, tool):
            return as_data(value)
        if tool.strict_output:
            raise
        logger.warning("%s It is passed on.", fault)
        return as_data(value)


def _fits_as_numbers(value: Json, original: object, tool: CompiledTool) -> bool:
    """A backend's number that no float holds is passed on as a string. The backend has kept to its schema."""
    rounded = _rounded(value, original)
    if rounded == value:
        return False
    try:
        tool.checker.check_output(rounded)
    except Failure:
        return False
    return True


def _rounded(value: Json, original: object) -> Json:
    if isinstance(value, dict) and isinstance(original, dict):
        return {key: _rounded(member, original.get(key)) for key, member in value.items()}
    if isinstance(value, list) and isinstance(original, list):
        return list(map(_rounded, value, original))
    return float(original) if isinstance(original, Decimal) and original.is_finite() else value
