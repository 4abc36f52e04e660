"""The order in which a batch runs, and the arguments that an item takes from the output of earlier ones."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence

from toolwire.core import messages
from toolwire.core.call import Call, Request
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result
from toolwire.core.values import Json, JsonObject, decode, encode, follow_pointer, shorten

Chained = JsonObject | Failure | None
"""The values for a call's `input_from`, or why there are none."""

Start = Callable[[Call, Failure | None, Chained], "asyncio.Future[Result]"]
"""Starts a call with its chained inputs or, given a failure, reports it as refused."""

# After so many, quick calls finish and free their slots, and other callers get a turn.
_STARTS_PER_TURN = 16
_POINTER = re.compile(r"/([0-9]{1,9})(/.*)?", re.DOTALL)
_STILL_RUNNING = frozenset({"deadline", "in_progress", "connection_lost"})


def may_still_run(result: Result) -> bool:
    error = result.error
    return error is not None and error.reason in _STILL_RUNNING and error.executed == "unknown"


async def run_batch(request: Request, start: Start, is_read: Callable[[Call], bool]) -> list[Result]:
    """Reads run together; any other call waits for those before it and holds back those after it."""
    answers: list[asyncio.Future[Result]] = []
    awaited = 0
    blocked: Failure | None = None

    async def start_chained(call: Call, index: int) -> Result:
        return await start(call, None, await chained_inputs(call, answers[:index]))

    def begin(call: Call) -> asyncio.Future[Result]:
        if call.input_from and not blocked:
            return asyncio.create_task(start_chained(call, len(answers)))
        return start(call, blocked, None)

    try:
        for index, call in enumerate(request.calls):
            if blocked or request.parallel or is_read(call):
                answers.append(begin(call))
                if index % _STARTS_PER_TURN == _STARTS_PER_TURN - 1:
                    await asyncio.sleep(0)
                continue
            for answer in answers[awaited:]:
                await answer
            answers.append(begin(call))
            awaited = len(answers)
            if may_still_run(await answers[-1]):
                message = messages.text("call.earlier_item_running", index=index, tool=call.tool)
                blocked = failure("dependency_failed", message)
        return [await answer for answer in answers]
    except asyncio.CancelledError:
        for answer in answers:
            answer.cancel()
        raise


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
