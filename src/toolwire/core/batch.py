"""The order in which a batch runs, and the arguments that an item takes from the output of earlier ones."""

import asyncio
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from toolwire.core import messages
from toolwire.core.call import Call, Request
from toolwire.core.errors import Failure, failure
from toolwire.core.limits import Limits
from toolwire.core.outcomes import Effect
from toolwire.core.result import Result
from toolwire.core.values import Json, JsonObject, decode, encode, follow_pointer, shorten

Chained = JsonObject | Failure | None
"""The values for a call's `input_from`, or why there are none."""

Start = Callable[[Call, Failure | None, Chained], "asyncio.Future[Result]"]
"""Starts a call with its chained inputs or, given a failure, reports it as refused."""

# After so many, quick calls finish and free their slots, and other callers get a turn.
_STARTS_PER_TURN = 16
_MOST_POINTERS = 1000
_SMALL_BYTES = 4096
_SHARED_FACTOR = 8
_POINTER = re.compile(r"/([0-9]{1,9})(/.*)?", re.DOTALL)
_STILL_RUNNING = frozenset({"deadline", "in_progress", "connection_lost"})


class Room:
    """What is left of `batch_bytes` for one batch's results, and for the copies that its chains make of them."""

    def __init__(self, limit: int) -> None:
        self._limit = self._left = limit

    def check(self) -> None:
        """Raises `Failure` if the batch is full, so that no further item runs."""
        if self._left < 0:
            raise failure("too_large", messages.text("call.batch_full", limit=self._limit))

    def copy(self, value: Json) -> Json:
        """Raises `Failure`."""
        self.check()
        encoded = encode(value)
        self._left -= len(encoded)
        self.check()
        return decode(encoded)

    def fitted(self, result: Result, effect: Effect) -> Result:
        """`result`, or one without its data if there is no room for that.

        A read can be sent again, but a write's result may be had only once. So writes that were already running when
        the batch filled up may fill it a second time.
        """
        self._left -= (size := len(encode(result)))
        if size < _SMALL_BYTES or self._left >= (0 if effect == "read" else -self._limit):
            return result
        if result.error is not None:
            short = {"error_msg": shorten(result.error.error_msg, 500), "error_field": "", "problems": ()}
            return replace(result, error=replace(result.error, **short), corrections=[])
        message = messages.text(
            "call.result_left_out" if effect == "read" else "call.write_result_left_out", limit=self._limit
        )
        fault = failure("too_large" if effect == "read" else "invalid_output", message, executed="yes")
        return replace(result, code=fault.code, error=fault.detail, data={}, content=[], corrections=[])


def check_batch(request: Request, limits: Limits) -> None:
    """Raises `Failure` to refuse the batch whole. Each item digests what they share, or sends it on to a source."""
    count, limit = len(request.calls), _SHARED_FACTOR * limits.batch_bytes
    if count > limits.batch_items:
        raise failure(
            "too_large", messages.text("call.batch_too_large", count=count, limit=limits.batch_items)
        )
    shared = len(encode(request.context)) + len(request.session_id) + len(request.trace_id or "")
    if shared * count > limit:
        raise failure(
            "too_large", messages.text("call.context_too_large", size=shared, count=count, limit=limit)
        )


def may_still_run(result: Result) -> bool:
    error = result.error
    return error is not None and error.reason in _STILL_RUNNING and error.executed == "unknown"


async def run_batch(
    request: Request, start: Start, is_read: Callable[[Call], bool], room: Room
) -> list[Result]:
    """Reads run together; any other call waits for those before it and holds back those after it."""
    answers: list[asyncio.Future[Result]] = []
    awaited = 0
    blocked: Failure | None = None

    async def start_chained(call: Call, index: int) -> Result:
        return await start(call, None, await _chained_inputs(call, answers[:index], room))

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


async def _chained_inputs(call: Call, earlier: Sequence["asyncio.Future[Result]"], room: Room) -> Chained:
    """Waits for the items that `call` names."""
    values = {}
    if len(call.input_from or ()) > _MOST_POINTERS:
        return failure("too_large", messages.text("call.too_many_pointers", limit=_MOST_POINTERS))
    for name, pointer in (call.input_from or {}).items():
        found = _POINTER.fullmatch(pointer) if isinstance(pointer, str) else None
        argument, shown = shorten(str(name), 100), shorten(str(pointer), 200)
        if found is None or int(found[1]) >= len(earlier):
            message = messages.text("call.pointer_invalid", argument=argument, pointer=shown)
            return failure("invalid_arguments", message, field=name)
        result = await earlier[int(found[1])]
        if result.success:
            try:
                # A copy, since a tool may change what it is given.
                values[name] = room.copy(_value_at(result.data, found[2] or ""))
                continue
            except Failure as full:
                return full
            except LookupError:
                pass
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
