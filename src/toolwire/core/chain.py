"""Arguments that an item of a batch takes from the output of earlier ones."""

import asyncio
import contextlib
import re
from collections.abc import Sequence

from toolwire.core import messages
from toolwire.core.call import Call
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result
from toolwire.core.values import Json, JsonObject, decode, encode, follow_pointer, shorten

Chained = JsonObject | Failure | None
"""The values for a call's `input_from`, or why there are none."""

_POINTER = re.compile(r"/([0-9]{1,9})(/.*)?", re.DOTALL)


async def chained_inputs(call: Call, earlier: Sequence["asyncio.Future[Result]"]) -> Chained:
    """Waits for the items that `call` names."""
    values = {}
    for name, pointer in (call.input_from or {}).items():
        found = _POINTER.fullmatch(pointer) if isinstance(pointer, str) else None
        argument, shown = shorten(str(name), 100), shorten(str(pointer), 200)
        if found is None or int(found[1]) >= len(earlier):
            message = messages.text("call.pointer_invalid", argument=argument, pointer=shown)
            return failure("invalid_arguments", message, field=name)
        result = await earlier[int(found[1])]
        if result.success:
            with contextlib.suppress(LookupError):
                # A copy, since a tool may change what it is given.
                values[name] = decode(encode(_value_at(result.data, found[2] or "")))
                continue
        message = messages.text(
            "call.pointer_misses" if result.success else "call.pointer_to_failure",
            argument=argument,
            pointer=shown,
            index=found[1],
        )
        return failure("dependency_failed", message, field=name)
    return values


def _value_at(data: Json, pointer: str) -> Json:
    """An array is seen on the wire as `{"result": [...]}`, so either spelling reaches it."""
    is_wire_form = isinstance(data, list) and pointer.split("/")[1:2] == ["result"]
    return follow_pointer({"result": data} if is_wire_form else data, pointer)
